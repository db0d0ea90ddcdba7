"""Runs a program for `repro explain`, and records the calls that its own files make.

The program's syntax tree is changed in memory, and no library is patched. torch's own ways to intercept a call turn its
fast paths off, and with them the bugs that they have.
"""
