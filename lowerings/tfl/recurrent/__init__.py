"""Ops that keep state between calls in variable tensors: LSTM, RNN and SVDF."""

from lowerings.tfl.recurrent import lstm, lstm_basic, rnn, svdf

__all__ = ["lstm", "lstm_basic", "rnn", "svdf"]
