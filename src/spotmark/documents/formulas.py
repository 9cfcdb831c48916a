"""This module turns a typeset formula, in MathML or in Word's form of it, back into TeX.

A model writes TeX, and a chat window or a converter typesets it. MathML often keeps the TeX as an
annotation. Otherwise it is guessed from the formula's structure, in the way that models write it.
"""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from spotmark.documents.archive import attribute, tag_of
from spotmark.documents.paragraphs import Run, RunStyle
from spotmark.text.formatting import Formula


def _commands(pairs: str) -> dict[str, str]:
    """Return TeX's commands by their symbols, from words that are each a symbol and a name."""
    return {pair[0]: "\\" + pair[1:] for pair in pairs.split()}


_OPERATORS = {"−": "-", **{sign: sign for sign in "=+-<>"}} | _commands(
    "×times ·cdot ⋅cdot ÷div ±pm ∓mp ≤leq ≥geq ≠neq ≈approx ≡equiv ∼sim ≅cong ∝propto ≪ll ≫gg →to "
    "←leftarrow ↔leftrightarrow ⇒Rightarrow ⇔Leftrightarrow ⟹implies ⟺iff ↦mapsto ∈in ∉notin "
    "⊂subset ⊆subseteq ∪cup ∩cap ∖setminus ∧land ∨lor ∘circ ⊕oplus ⊗otimes ⊥perp ∣mid"
)
_SYMBOLS = {"′": "'", "″": "''", "∗": "*", **{sign: "\\" + sign for sign in "{}%#&$"}} | _commands(
    "∞infty ∂partial ∇nabla ∑sum ∏prod ∫int ∬iint ∮oint ⋃bigcup ⋂bigcap ∀forall ∃exists ¬neg "
    "∅emptyset …ldots ⋯cdots ∠angle △triangle ℏhbar ℓell ⟨langle ⟩rangle ⌊lfloor ⌋rfloor ⌈lceil "
    "⌉rceil ‖| ϵepsilon εvarepsilon ϕphi φvarphi λlambda ΛLambda ℝmathbb{R} ℕmathbb{N} ℤmathbb{Z} "
    "ℚmathbb{Q} ℂmathbb{C} αalpha βbeta γgamma δdelta ζzeta ηeta θtheta ιiota κkappa μmu νnu ξxi "
    "πpi ρrho σsigma τtau υupsilon χchi ψpsi ωomega ΓGamma ΔDelta ΘTheta ΞXi ΠPi ΣSigma ΦPhi ΨPsi "
    "ΩOmega"
)
_ACCENTS = _commands(
    "^hat \u0302hat ˆhat ¯bar ‾bar ˉbar \u0304bar \u0305bar →vec \u20d7vec ~tilde \u0303tilde "
    "˙dot \u0307dot ¨ddot \u0308ddot"
)
_ALPHABETS = {"double-struck": "\\mathbb", "script": "\\mathcal", "bold": "\\mathbf"}
_FUNCTION = "(?:arc)?(?:sin|cos|tan)h?|cot|sec|csc|log|ln|exp|lim|max|min|det|gcd"
_TOKEN = re.compile(rf"{_FUNCTION}|\d+(?:\.\d+)?|[^\s\u200b\u2061-\u2064]")
_ENDS_IN_COMMAND = re.compile(r"\\[A-Za-z]+\Z")
# Any model puts a space between one of these and a factor: a function, a sum, or a bare script.
_STANDS_APART = re.compile(rf"^\\(?:{_FUNCTION}|sum|prod|int)|[_^]\w\Z")
_TEX = re.compile(r"tex\b", re.IGNORECASE)  # As in "application/x-tex" and "LaTeX".
_NOT_SHOWN = re.compile("annotation(-xml)?|mphantom|del|moveFrom|.*Pr")
_LONGEST_FORMULA = 2000  # Characters that are shown. TeX is not put back for more.
# TeX that is far longer than what a formula shows would be words that no reader sees.
_MOST_TEX_PER_CHARACTER = 20


def formula_run(shown: str, formula: Any, style: RunStyle, *, is_display: bool) -> Run:
    """Return the run for a formula that shows this text. `formula` is its TeX or its element."""
    spellings: list[str] = []
    if isinstance(formula, str):
        spellings = [formula.strip()]
    elif len(shown) <= _LONGEST_FORMULA:
        with suppress(RecursionError):  # No model nests a formula so deeply.
            spellings = [_TexWriter(gap).write([formula]) for gap in ("", " ")]
    longest = _MOST_TEX_PER_CHARACTER * (len(shown) + 1)
    kept = tuple(tex for tex in dict.fromkeys(spellings) if 0 < len(tex) <= longest)
    return Run(shown, style, formula=Formula(0, 0, kept, is_display) if shown and kept else None)


def annotated_tex(math: Any) -> str:
    """Return the TeX that a MathML element keeps, or "" if it keeps none."""
    for element in math.iter():
        if tag_of(element) == "annotation" and _TEX.search(attribute(element, "encoding")):
            return str(element.text or "")
    return attribute(math, "alttext") or attribute(math, "data-latex")


def word_signs(element: Any) -> tuple[str, str]:
    """Return the signs that Word draws before and after one of a formula's structures."""
    tag = tag_of(element)
    if tag == "d":
        return _setting(element, "begChr", "("), _setting(element, "endChr", ")")
    return _setting(element, "chr", "∫") if tag == "nary" else "", ""


def mathml_text(math: Any) -> str:
    """Return the characters that a MathML element shows, in their order."""
    pieces = []
    stack = [math]
    while stack:
        element = stack.pop()
        if isinstance(element, str):
            pieces.append(element if element.strip() else "")
        elif not _NOT_SHOWN.fullmatch(tag_of(element)):
            for child in reversed(element):
                stack += child.tail or "", child
            stack.append(element.text or "")
    return " ".join(re.sub("[\u2061-\u2064]", "", "".join(pieces)).split())


class _TexWriter:
    """This writes the elements of a formula as TeX, with `gap` between factors, as in "m g"."""

    def __init__(self, gap: str) -> None:
        """Keep the choice of spacing."""
        self._gap = gap

    def write(self, elements: Any) -> str:
        """Return the TeX of some elements in a row, with spaces around the operators in it."""
        pieces: list[str] = []
        previous = ""
        previous_is_sign = False
        operators = _OPERATORS.values()
        for atom in (atom for element in elements for atom in self._atoms(element) if atom):
            opens = not previous or previous in operators or previous in ("(", "[", ",", "\\{")
            is_sign = opens and atom in ("-", "+")
            is_beside_operator = (atom in operators and not is_sign) or previous in operators
            would_run_on = atom[0].isalnum() and _ENDS_IN_COMMAND.search(previous[-20:])
            if not previous or previous_is_sign:
                space = ""
            elif is_beside_operator or previous == "," or would_run_on:
                space = " "
            else:
                is_product = previous[-1].isalnum() or previous[-1] == "}"
                is_factor = atom[0].isalpha() or (atom[0] == "\\" and atom[1:2].isalpha())
                is_apart = _STANDS_APART.search(previous) or atom.startswith("\\text")
                space = (" " if is_apart else self._gap) if is_product and is_factor else ""
            pieces += space, atom
            previous = atom
            previous_is_sign = is_sign
        return "".join(pieces)

    def _atoms(self, element: Any) -> Iterator[str]:
        """Yield the TeX of an element, in the pieces between which spaces may go."""
        tag = tag_of(element)
        variant = attribute(element, "mathvariant") or attribute(
            element.find("{*}rPr/{*}scr"), "val"
        )
        if tag == "mtext" or (tag == "r" and element.find("{*}rPr/{*}nor") is not None):
            text = "".join(element.itertext()).replace("\xa0", " ")
            yield f"\\text{{{text}}}" if text.strip() else "\\,"
        elif alphabet := _ALPHABETS.get(variant):
            letters = unicodedata.normalize("NFKC", "".join(element.itertext()))
            yield f"{alphabet}{{{letters}}}"
        elif tag in ("mi", "mn", "mo", "ms", "t"):
            yield from map(_symbol, _TOKEN.findall("".join(element.itertext())))
        elif tag == "d":
            opening, closing = word_signs(element)
            yield _symbol(opening)
            yield ", ".join(self.write([part]) for part in element.findall("{*}e"))
            yield _symbol(closing)
        elif tag == "nary":
            operator = _symbol(word_signs(element)[0])
            below, above = self._parts(element, "sub", "sup")
            yield self._scripts(operator, below, above)
            yield from self._parts(element, "e")
        elif (tex := self._structure(element)) is not None:
            yield tex
        elif not _NOT_SHOWN.fullmatch(tag):
            for child in element:
                yield from self._atoms(child)

    def _structure(self, element: Any) -> str | None:
        """Return the TeX of a fraction, root, script, accent or matrix, or else None."""
        tag = tag_of(element)
        if tag in ("f", "mfrac"):
            above, below = self._parts(element, "num", "den")
            return f"\\frac{{{above}}}{{{below}}}"
        if tag == "msqrt":
            return f"\\sqrt{{{self.write(element)}}}"
        if tag in ("rad", "mroot"):
            base, degree = self._parts(element, "e", "deg")
            return f"\\sqrt[{degree}]{{{base}}}" if degree else f"\\sqrt{{{base}}}"
        if tag in ("acc", "bar", "mover"):
            if tag == "mover":
                accent = "".join(element[-1].itertext()).strip() if len(element) else ""
            else:
                accent = _setting(element, "chr", "^" if tag == "acc" else "¯")
            if accent in _ACCENTS:
                return f"{_ACCENTS[accent]}{{{self._parts(element, 'e')[0]}}}"
        if tag in ("sSub", "sSubSup", "msub", "msubsup", "munder", "munderover"):
            return self._scripts(*self._parts(element, "e", "sub", "sup"))
        if tag in ("sSup", "msup", "mover"):
            base, above = self._parts(element, "e", "sup")
            return self._scripts(base, "", above)
        if tag == "limLow":
            base, below = self._parts(element, "e", "lim")
            return self._scripts(base, below, "")
        if tag in ("m", "mtable"):
            rows = (row for row in element if not _NOT_SHOWN.fullmatch(tag_of(row)))
            return " \\\\ ".join(" & ".join(self.write([cell]) for cell in row) for row in rows)
        return None

    def _parts(self, element: Any, *names: str) -> list[str]:
        """Return the TeX of an element's parts, which Word names and MathML gives in this order."""
        if tag_of(element).startswith("m"):
            return [self.write(element[i : i + 1]) for i in range(len(names))]
        return [self.write(element.findall("{*}" + name)) for name in names]

    @staticmethod
    def _scripts(base: str, below: str, above: str) -> str:
        """Return a base with its subscript and superscript. One character needs no braces."""
        for sign, script in ("_", below), ("^", above):
            if script and not script.strip("'"):
                base += script
            elif script:
                base += sign + (script if len(script) == 1 else f"{{{_tight(script)}}}")
        return base


def _tight(script: str) -> str:
    """Return a script without spaces around its signs, as in x_{n+1}."""
    return re.sub(" ([-+=]) ", r"\1", script)


def _setting(element: Any, name: str, default: str) -> str:
    """Return a property of one of Word's structures, such as the sign that opens a bracket."""
    setting = element.find(f"{{*}}{tag_of(element)}Pr/{{*}}{name}")
    return default if setting is None else attribute(setting, "val")


def _symbol(token: str) -> str:
    """Return the TeX for a sign, a letter, a number or the name of a function."""
    if re.fullmatch(_FUNCTION, token):
        return "\\" + token
    if token not in _OPERATORS and token not in _SYMBOLS:
        token = unicodedata.normalize("NFKC", token)  # Italic letters have codes of their own.
    return _OPERATORS.get(token) or _SYMBOLS.get(token, token)
