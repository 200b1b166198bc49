"""Transform vectors: a lapped transform, classified trees and entropy-coded paths."""
