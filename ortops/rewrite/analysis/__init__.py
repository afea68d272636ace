"""Says what one element of a tensor is, as a polynomial in its indices, in lengths and in other tensors' elements."""
