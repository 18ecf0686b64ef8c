import pytest

from support.examples import blocks, needs_an_agent_framework


@pytest.mark.parametrize("framework", ["pipecat", "livekit"])
def test_the_docs_example_runs(framework):
    pytest.importorskip(f"dfm_stream.agents.{framework}", exc_type=ImportError)
    (example,) = (block for block in blocks("python") if needs_an_agent_framework(block) and framework in block)
    exec(example, {})
