"""Methods that say which positions are marked. `LOCALIZERS` has them by their option names."""

from spotmark.stats.localization.aol import Aol
from spotmark.stats.localization.base import Localizer
from spotmark.stats.localization.edit import EditLocalizer
from spotmark.stats.localization.spot import Spot
from spotmark.stats.localization.windows import WinMax, Wiser

LOCALIZERS: dict[str, Localizer] = {
    "auto": EditLocalizer(),
    "edit": EditLocalizer(),
    "spot": Spot(),
    "aol": Aol(),
    "wiser": Wiser(),
    "winmax": WinMax(),
}
