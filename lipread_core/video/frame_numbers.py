"""Infer from the numbers in file names where each image belongs in a sequence of frames."""

import re
from itertools import accumulate, pairwise
from statistics import median_low

MAX_LISTED_GAPS = 5
# If the usual difference is over this many times the smallest, the numbers are irregular times.
MAX_STEP_RATIO = 4


def parse_numbers(stem: str) -> list[int]:
    """Return the numbers in a file name without its suffix."""
    return [int(digits) for digits in re.findall(r"\d+", stem)]


class FrameNumbering:
    """The positions of numbered images in a sequence from which some may be missing.

    Numbers may have any constant step, such as 10, 20, 30. If no number increases from each name
    to the next, the images are consecutive.

    Args:
        stems: The file names without suffixes, in numeric order.

    Attributes:
        numbers: Each image's frame number.
        step: The difference between the numbers of consecutive frames.
        positions: Each image's index in the complete sequence.
    """

    def __init__(self, stems: list[str]) -> None:
        columns = zip(*map(parse_numbers, stems), strict=False)
        counters = [list(column) for column in columns if all(a < b for a, b in pairwise(column))]
        # Names can have both a counter and a time. The counter has the smaller range.
        self.numbers = min(
            counters, key=lambda numbers: numbers[-1] - numbers[0], default=list(range(len(stems)))
        )
        differences = [b - a for a, b in pairwise(self.numbers)]
        self.step = _find_step(differences) if differences else 1
        frame_counts = (max(1, round(difference / self.step)) for difference in differences)
        self.positions = list(accumulate(frame_counts, initial=0))

    def describe_gaps(self, first_position: int, last_position: int) -> str:
        """List the missing numbers, such as '6–20, 31', of the gaps that touch a range."""
        gaps = []
        for index, (before, after) in enumerate(pairwise(self.positions)):
            if max(before + 1, first_position) <= min(after - 1, last_position):
                first = self.numbers[index] + self.step
                last = self.numbers[index + 1] - self.step
                gaps.append(str(first) if after - before == 2 else f"{first}–{last}")
        text = ", ".join(gaps[:MAX_LISTED_GAPS])
        if len(gaps) > MAX_LISTED_GAPS:
            text += f" and {len(gaps) - MAX_LISTED_GAPS} more ranges"
        return text


def _find_step(differences: list[int]) -> int:
    smallest, usual = min(differences), median_low(differences)
    is_regular = all(difference % smallest == 0 for difference in differences)
    # Times in milliseconds at 30 fps differ by 33 or 34.
    return smallest if is_regular and usual <= MAX_STEP_RATIO * smallest else usual
