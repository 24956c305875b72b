"""`expect_every`"""

from ..commit import Commit


def heard(commit: Commit, flow: str) -> None:
    raise NotImplementedError
