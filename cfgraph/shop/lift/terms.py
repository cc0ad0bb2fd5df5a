"""What the writer and the reader of a record agree on."""

from cfgraph.data.times import DAY

SEND = "send"
CONTROL = "control"
SPENDING = "past_spending"
DRAWN = {SEND: "drawn_send", CONTROL: "drawn_control"}  # the columns of the groups' sizes
PAST = 180 * DAY  # of spending: long enough for occasional buyers, and still about today's
