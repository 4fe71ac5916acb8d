"""Compares Tenon's decoder with llama.cpp."""
