"""The command `node`. `execution/test_ray_cluster.py` runs a cluster with it."""

from tissuebench.harness.cli import main


def test_node_reports_an_absent_head_as_invalid_input(process_manager, capsys):
    assert main(["node", "--join", f"127.0.0.1:{process_manager.find_free_port()}", "--wait", "0"]) == 2
    assert "No Ray head answers" in capsys.readouterr().err
