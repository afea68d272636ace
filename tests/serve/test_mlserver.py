"""What the MLServer runtime offers beyond the other servers."""

from servers import EXAMPLE_REQUEST


def test_outputs_are_chosen_by_name(mlserver):
    response = mlserver.post(EXAMPLE_REQUEST | {"outputs": [{"name": "warped"}]})
    assert [output["name"] for output in response.json()["outputs"]] == ["warped"]

    response = mlserver.post(EXAMPLE_REQUEST | {"outputs": [{"name": "straightened"}]})
    assert response.status_code == 400
    assert "straightened" in response.json()["error"]
