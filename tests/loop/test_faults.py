import faults


def test_a_short_run_of_faults_loses_nothing(drawn, short_path):
    result = faults.run(40, 1, drawn.bundle.parent, short_path)
    assert result["visits"] and result["samples"]
    assert [result[key] for key in ("lost", "duplicated", "unconverged", "frames_from_unverified_bundles")] == [0] * 4
