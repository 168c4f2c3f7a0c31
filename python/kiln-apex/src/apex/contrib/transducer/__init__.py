"""The joint and the loss of a transducer (RNN-T)."""

from apex.contrib.transducer.transducer import TransducerJoint, TransducerLoss

__all__ = ["TransducerJoint", "TransducerLoss"]
