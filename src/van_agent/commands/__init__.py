"""The modes other than the two cycles."""
