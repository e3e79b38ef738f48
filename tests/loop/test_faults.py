import faults
from faulting.strikes import KINDS


def test_one_fault_of_every_kind_bills_nothing_wrongly_and_loses_nothing_in_silence(drawn, short_path):
    result = faults.run(list(KINDS), 1, drawn.bundle.parent, short_path)
    assert result["certain"] > result["sales"] / 2 and result["samples"] >= len(KINDS)
    assert {key: result[key] for key in faults.FAILURES if result[key]} == {}
