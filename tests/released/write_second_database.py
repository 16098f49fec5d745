"""Write format-0007.db and answers-0007.json. Run it against 0.2.0 (commit 506c58c), never later code:

    python -m tests.released.write_second_database /path/to/release/.venv/bin/cutline

When a test of the two files fails, mend the code and leave the files alone.
"""

from tests.released.program import released_program
from tests.released.second_release import ANSWERS, DATABASE, PRICES, SecondStories, steps
from tests.released.write_database import write


def _tell(server, upstream):
    stories = SecondStories(server, upstream)
    return steps(stories.tell_all(), stories.keys)


if __name__ == "__main__":
    write(DATABASE, ANSWERS, _tell, prices=PRICES, **released_program(__doc__))
