"""When a reply's calls match a public benchmark's answer. A call is a (name, arguments) pair.

These follow each benchmark's own rules, with three differences for ACEBench: a number or a boolean
must equal the answer's, one call cannot satisfy two expected ones, and an irrelevant case needs no
call, rather than a set sentence.
"""

import re


def calls_match(calls, expected, schemas, arguments_match):
    """Each expected call is made once, in any order, and nothing else is called."""
    if not expected or not calls:
        return not expected and not calls
    (name, answer), rest = expected[0], expected[1:]
    return any(
        called == name
        and set(schemas[name].get("required", ())) <= set(arguments)
        and set(arguments) <= set(schemas[name]["properties"]) & set(answer)
        and arguments_match(arguments, answer, schemas[name])
        and calls_match(calls[:index] + calls[index + 1 :], rest, schemas, arguments_match)
        for index, (called, arguments) in enumerate(calls)
    )


def bfcl_arguments_match(arguments, answer, schema):
    """The answer lists each argument's accepted values, with "" where it may be left out."""
    fractions_for_integers = any(
        schema["properties"][name].get("type") == "integer" and isinstance(value, float)
        for name, value in arguments.items()
    )
    return not fractions_for_integers and _is_accepted(arguments, answer)


def _is_accepted(value, option):
    if isinstance(option, dict):
        return (
            isinstance(value, dict)
            and all(key in value or "" in accepted for key, accepted in option.items())
            and all(any(_is_accepted(v, o) for o in option.get(k, ())) for k, v in value.items())
        )
    if isinstance(option, list):
        return _pairwise(_is_accepted, value, option)
    return _same(value, option)


def acebench_arguments_match(arguments, answer, schema):
    """The answer gives one value an argument. A text may say more than the answer's does."""
    return bool(arguments or not answer) and all(
        _covers(value, answer[name]) for name, value in arguments.items()
    )


def _covers(value, answer):
    if isinstance(answer, dict):
        return (
            isinstance(value, dict)
            and value.keys() == answer.keys()
            and all(_covers(value[key], answer[key]) for key in answer)
        )
    if isinstance(answer, list):
        of_objects = any(isinstance(item, dict) for item in answer)
        return _pairwise(_covers if of_objects else _same, value, answer)
    if isinstance(answer, str) and isinstance(value, str):
        return _plain(answer) in _plain(value)
    if isinstance(answer, bool) and value in ("true", "false"):
        return (value == "true") == answer
    return _same(value, answer)


def _pairwise(match, values, answers):
    return (
        isinstance(values, list)
        and len(values) == len(answers)
        and all(map(match, values, answers))
    )


def _same(value, answer):
    if isinstance(value, str) and isinstance(answer, str):
        return _plain(value) == _plain(answer)
    return value == answer and isinstance(value, bool) == isinstance(answer, bool)


def _plain(text):
    """Both benchmarks overlook letter case, spaces, the kind of quote and a few signs."""
    return re.sub(r"[-_ ,./*^]", "", text.lower()).replace("'", '"')
