import re

from .processes import ROOT


def snippets(page, language=r"\w+"):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


def snippet(page, containing):
    return next(code for code in snippets(page) if containing in code)
