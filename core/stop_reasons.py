"""What a person is told of a turn that stopped short, in English and then in Chinese."""

STOP_NOTES = {
    "step_limit": ("Stopped at the step limit.", "已达到步数上限。"),
    "time_limit": ("Stopped at the time limit.", "已达到时间上限。"),
    "token_limit": ("Stopped at the token limit.", "已达到用量上限。"),
    "loop": ("Stopped because the model kept repeating its calls.", "模型一直重复调用，已停止。"),
    "truncated": ("The model's reply was cut off.", "模型的回复被截断了。"),
}
