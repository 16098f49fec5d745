"""The form in which one message is sent."""

from typing import NamedTuple

from app.core.history.chain import MessageMeta
from app.core.planning.state import Piece, TrimState
from app.core.shortening import REF_TOKENS


class Form(NamedTuple):
    """How a message is shortened."""

    cleared: bool = False
    spared: tuple[int, ...] = ()
    """Which of its results stay, when the others are cleared."""
    result_tokens: int | None = None
    """Its results lose their middles, down to this size."""
    arguments: bool = False
    stripped: bool = False
    blocks: tuple[str, ...] = ()
    """Only these blocks of standing context are sent."""
    omitted: range | None = None
    """It lies in this run, for which one note stands."""


_WHOLE = Form()


def form_of(meta: MessageMeta, trim: TrimState, standing: Piece | None, hidden: bool) -> Form | None:
    """Tell how a message is shortened, given what standing context needs of it. None: it goes as it is."""
    position, form = meta.position, _WHOLE
    if hidden and standing and standing.blocks:
        return Form(blocks=standing.blocks)
    for start, stop in () if hidden else trim.omitted:
        if start <= position < stop:
            return Form(omitted=range(start, stop))
    if trim.stripped and any(position == at for at, _ in trim.stripped):
        form = Form(stripped=True)
    if meta.output_tokens > REF_TOKENS:
        stays = next((stays for at, stays in trim.middles if at == position), None)
        if standing and (standing.results is None or standing.tokens == meta.tokens):
            form = form._replace(result_tokens=stays)
        elif hidden or position < trim.outputs:
            form = form._replace(cleared=True, spared=standing.results or () if standing else ())
        else:
            form = form._replace(result_tokens=stays)
    if meta.argument_tokens and position < trim.arguments and not standing:
        form = form._replace(arguments=True)
    return None if form == _WHOLE else form
