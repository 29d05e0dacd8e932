"""How much of each kind of move a search may make."""

from dataclasses import dataclass

_USUAL_MOVES = 2000
# The larger the share of the loss that the jumps make up, the more a longer search gains. This is for all of it.
_JUMPS_FACTOR = 3
# Up to these many residuals at once, a NumPy call costs little more than it does for one.
_START_CELLS, _LINE_CELLS = 3000, 2400
_MAX_STARTS, _MAX_LINES, _MIN_LINES = 24, 48, 4
_STEPS = 26
FULL_EFFORT_ROWS = 100
_FULL_EFFORT_WIDTH = 21
_LEAST_SEARCHES = 9
_MAX_SWAP_WIDTH = 50
# A move that gains less than this share of the jumps' part of the loss is the last. A linear loss would need one more
# for each row that it takes to an edge. A quadratic one needs few, so it is left early only when they are dear.
_LEAST_GAIN = 2.5e-4
_CHEAP_MOVE_ROWS = 20_000


@dataclass(frozen=True)
class Effort:
    starts: int  # annealed side by side
    steps: int  # of annealing
    searches: int  # of lines, in all
    lines: int  # in each round of swaps; 0 for no swaps
    patience: int  # the rounds in a row that may gain nothing
    least_gain: float  # the share of the score that a move must gain for settling to go on

    @classmethod
    def of(cls, most: int, rows: int, width: int, power: int, jump_share: float) -> "Effort":
        """Steps and searches add up to no more than `most`, and there are fewer searches as each grows dearer."""
        factor = max(most / _USUAL_MOVES, 1.0) * max(_JUMPS_FACTOR * jump_share, 1.0)
        steps = min(int(_STEPS * factor), most // 2)
        share = (FULL_EFFORT_ROWS / rows) ** 0.7 * min(1.0, _FULL_EFFORT_WIDTH / width) ** 2
        lines = min(int(factor**2 * _LINE_CELLS / rows), _MAX_LINES)
        return cls(
            starts=min(max(int(factor * _START_CELLS / rows), 1), _MAX_STARTS),
            steps=steps,
            searches=min(most - steps, max(_LEAST_SEARCHES, int(most * share))),
            lines=lines if lines >= _MIN_LINES and width <= _MAX_SWAP_WIDTH else 0,
            patience=int(2 * factor),
            least_gain=_LEAST_GAIN * jump_share if factor < 1.5 and (power == 1 or rows > _CHEAP_MOVE_ROWS) else 0.0,
        )
