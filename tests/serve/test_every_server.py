"""What each example server must do."""

import contextlib
import ipaddress
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from servers import EXAMPLE_REQUEST, make_request, outputs_of


@pytest.fixture(params=["cpp_host", "mlserver", "ray_serve"])
def server(request):
    return request.getfixturevalue(request.param)


def with_image_fields(**fields):
    image, *others = EXAMPLE_REQUEST["inputs"]
    return {"inputs": [image | fields, *others]}


MALFORMED = {
    "not JSON": (b'{"inputs": [', ""),
    "no inputs": ({}, "inputs"),
    "missing input": (make_request(theta=None), "theta"),
    "unknown input": (make_request(extra=np.ones(1, np.float32)), "extra"),
    "wrong type": (make_request(size=np.ones(2, np.float32)), "int64"),
    "too little data": (with_image_fields(shape=[1, 1, 2, 4]), "shape"),
    "huge shape": (with_image_fields(shape=[2**32, 2**32, 2, 3]), ""),
    "text for numbers": (with_image_fields(data=list("abcdef")), "string"),
    "batches differ": (
        make_request(image=np.ones((2, 1, 2, 3), np.float32), theta=np.ones((3, 2, 3), np.float32)),
        "MatrixWarp",
    ),
    "negative size": (make_request(size=np.array([-1, 4])), "MatrixWarp"),
    "overflowing size": (make_request(size=np.array([2**62, 2**62])), "MatrixWarp"),
    "above the limit": (make_request(size=np.array([10**5, 10**5])), "ORTOPS_MAX_OUTPUT_BYTES"),
}


def test_the_documented_request(server):
    np.testing.assert_allclose(outputs_of(server.post(EXAMPLE_REQUEST)), [[[[[3, 2, 1], [6, 5, 4]]]]], atol=1e-5)


def test_concurrent_requests_get_their_own_answers(server):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(server.assert_mirrors, range(48)))


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_request_gets_an_error_and_the_server_goes_on(server, case):
    request, named = MALFORMED[case]
    response = server.post(request)
    assert response.status_code in (400, 422), response.text
    assert named in response.text
    server.assert_mirrors()


def test_only_loopback_is_used(server):
    hosts = set()
    for process in server.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts |= {end.ip for each in process.net_connections() for end in (each.laddr, each.raddr) if end}
    assert hosts
    assert [host for host in hosts if not ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback] == []
