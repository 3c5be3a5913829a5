import pytest

from dbgplugin.model.names import family_of


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("pool-3-thread-17", "pool-*-thread-*"),
        ("T1", "T*"),
        ("C12", "C*"),
        ("C2 CompilerThread0", "C2 CompilerThread*"),
        ("G1 Conc#0", "G1 Conc#*"),
        ("qtp1-acceptor-0@5e9f23b4", "qtp*-acceptor-*@*"),
        ("watch 0x00007fab", "watch *"),
        ("job-123e4567-e89b-12d3-a456-426614174000", "job-*"),
        ("indexfeed", "indexfeed"),
    ],
)
def test_a_family_has_a_star_for_what_differs_between_its_threads(name, family):
    assert family_of(name) == family
