import pytest

from stepwell.words import terms


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("allergies", "Allergy"),
        ("Mel's paintings", "mel painted"),
        ("Mel’s", "MEL"),
        ("ＧＰＴ４ Café", "gpt4 cafe"),
        ("Straße", "strasse"),
        ("l'hôpital", "hopital"),
        ("co\u00adoperate", "cooperate"),
        ("花生過敏", "花生过敏"),
        ("ｶﾞｲﾄﾞ", "ガイド"),
        ("snake_case", "snake case"),
    ],
)
def test_two_spellings_give_the_same_terms(typed, stored):
    assert terms(typed) == terms(stored) != []


def test_the_commonest_words_are_left_out():
    assert terms("What is it that I'm doing? I don't swim.") == ["swim"]


def test_a_script_without_spaces_gives_characters_and_pairs():
    assert terms("吃3个花生") == ["吃", "3", "个", "花", "生", "个花", "花生"]
    assert "서울" in terms("서울에서")


def test_vowel_signs_stay_in_their_word():
    assert terms("हिन्दी भाषा।") == ["हिन्दी", "भाषा"]


def test_what_cannot_be_stored_only_parts_words():
    assert terms("花\0生\ud800nut") == ["花", "生", "nut"]
