"""AgentUnion's AgentCP network. Its SDK keeps threads and trusts anyone, so it gets a process.

`identity` signs in, `link` carries `messages`, `answering` takes a turn for each question, and
`model` lets a remote agent be the model.
"""
