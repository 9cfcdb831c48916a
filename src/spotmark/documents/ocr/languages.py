"""This module tells from its commonest words whether a text was recognized in the wrong language.

Tesseract's confidence does not show that within one alphabet: it is sure of "Fahre" for "Fähre".
"""

import re

# By Tesseract's names. Few have accents, which recognition in another language would lose.
_COMMON_WORDS = {
    "eng": "the and of to is that it for with was are you this be or your from have in a",
    "deu": "der die das und ist nicht ein eine mit von zu den sich auf auch sie dem werden",
    "fra": "le la les des et est une un de du que qui dans pour pas sur avec sont",
    "spa": "el la los las de que y en un una es por con para del se como su",
    "ita": "il la di che e un una per non con del della sono gli le si anche nel",
    "por": "o os as de que e do da em um uma para com por dos das mais se",
    "nld": "de het een en van dat niet op te zijn voor met ook aan worden je",
    "swe": "och att det som en av med den till inte har ett om kan du sig",
    "pol": "i w nie na z do jest jak ale po od przez oraz dla jego czy",
    "tur": "ve bir bu da de ile olarak daha gibi en olan ama kadar sonra her veya",
}
_WORD = re.compile(r"[^\W\d_]+")
_FEWEST_SIGNS = 4  # Different common words of another language.
_LONG_TEXT = 60  # Words. So many have some of their language's common ones.


def find_language_problem(text: str, language: str) -> str:
    """Return a clause that says why a text does not seem to be in this language, or else "".

    >>> find_language_problem("Das ist nicht die Fahre.", "eng")
    'it was recognized as the language eng but seems to be deu, so name that language'
    >>> find_language_problem("Das ist nicht die Fähre.", "eng+deu")
    ''
    """
    named = language.split("+")
    if not all(name in _COMMON_WORDS for name in named):
        return ""
    words = _WORD.findall(text.lower())
    found = {name: set(common.split()) & set(words) for name, common in _COMMON_WORDS.items()}
    own = set().union(*(found[name] for name in named))
    likeliest = max(found, key=lambda name: len(found[name] - own))
    opening = f"it was recognized as the language {language}"
    if len(found[likeliest] - own) >= max(_FEWEST_SIGNS, len(own)):
        return f"{opening} but seems to be {likeliest}, so name that language"
    if len(words) >= _LONG_TEXT and sum(word in own for word in words) < 0.03 * len(words):
        return f"{opening} but seems to be in another, so name its language"
    return ""
