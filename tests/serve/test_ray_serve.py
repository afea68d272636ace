"""Ray Serve outlives a replica."""

from concurrent.futures import ThreadPoolExecutor

from servers import EXAMPLE_REQUEST, wait_for


def answering_replicas(server):
    with ThreadPoolExecutor(8) as pool:
        responses = pool.map(server.post, [EXAMPLE_REQUEST] * 16)
        return [response.json()["replica_pid"] if response.ok else None for response in responses]


def test_answers_go_on_after_a_replica_is_killed(ray_serve):
    wait_for(lambda: len(set(answering_replicas(ray_serve)) - {None}) == 2)
    killed_pid = ray_serve.assert_mirrors().json()["replica_pid"]
    (replica,) = [process for process in ray_serve.processes() if process.pid == killed_pid]
    replica.kill()

    # A request that is already on its way to the dead replica may fail; then all must succeed again.
    wait_for(lambda: None not in answering_replicas(ray_serve))
    for seed in range(10):
        assert ray_serve.assert_mirrors(seed).json()["replica_pid"] != killed_pid
    wait_for(lambda: len(set(answering_replicas(ray_serve)) - {None}) == 2)
