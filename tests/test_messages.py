"""One message, worded for Python and for the command line."""

import pickle

from hypothesis import given
from hypothesis import strategies as st

from scadroit._messages import either, for_command_line, message_of, option

FLAGS = {"layer": "--layer", "use_raw": "--use-raw"}


def test_each_interface_has_its_own_words():
    remedy = either("Call it again.", "Add " + option("use_raw", True) + ".")
    error = ValueError("No " + option("layer", "raw counts") + ", no " + option("key") + ". " + remedy)
    error = pickle.loads(pickle.dumps(error))  # as from a Dask worker
    assert str(error) == "No layer='raw counts', no key=. Call it again."
    assert for_command_line(message_of(error), FLAGS) == "No --layer 'raw counts', no key=. Add --use-raw."


@given(st.text() | st.sampled_from(["layer='x'", "{layer}", "{", "use_raw=True", "%s"]))
def test_the_user_s_text_is_never_reworded(text):
    assert for_command_line(text + option("layer") + text, FLAGS) == f"{text}--layer{text}"
