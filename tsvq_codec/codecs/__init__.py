"""Trains, encodes and decodes arrays, one package a method."""
