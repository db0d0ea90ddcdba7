"""A user's repository: its commits, its trees and its metadata."""
