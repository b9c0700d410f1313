"""The commit protocol: the checkpoint that each commit carries, the guarded commit, and the side tables that follow it.

Everything that a later release must be able to read is defined here.
"""
