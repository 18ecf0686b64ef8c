import pytest

from dfm_stream import DfmError
from dfm_stream.live.endpoints import Endpoint, find_endpoint

ENDPOINTS = [Endpoint(0, "usb", "USB Mic 2"), Endpoint(1, "usb.monitor", "Monitor"), Endpoint(2, "pci", "Built-in Mic")]


@pytest.mark.parametrize(("wanted", "index"), [("usb", 0), ("2", 2), (" BUILT ", 2), ("usb mic", 0), ("monitor", 1)])
def test_an_index_a_whole_name_or_a_part(wanted, index):
    assert find_endpoint(ENDPOINTS, wanted, "input").index == index


@pytest.mark.parametrize(("wanted", "problem"), [("mic", "more than one"), ("headset", "no input"), ("7", "no input")])
def test_other_names_list_the_candidates(wanted, problem):
    with pytest.raises(DfmError, match=f"(?s){problem}.*USB Mic 2.*Built-in Mic"):
        find_endpoint(ENDPOINTS, wanted, "input")
