// Package maybe handles values that can be unknown, which are nil pointers throughout llmtop.
package maybe

// Or is the value if it is known.
func Or[T any](v *T, otherwise T) T {
	if v == nil {
		return otherwise
	}
	return *v
}

// Value is zero for an unknown value. Use it in sums and comparisons, never for a figure that is shown.
func Value[T any](v *T) (zero T) { return Or(v, zero) }

// NonZero is for a source that gives zero, or empty text, where it does not know.
func NonZero[T comparable](v T) *T {
	var zero T
	if v == zero {
		return nil
	}
	return &v
}

// Format writes the value if it is known.
func Format[T any](v *T, format func(T) string, otherwise string) string {
	if v == nil {
		return otherwise
	}
	return format(*v)
}
