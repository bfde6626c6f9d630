package connector

// Wrapper is a sink that stands before another.
type Wrapper interface{ Unwrap() Sink }

// As finds an optional ability of a sink. The innermost sink decides whether there is one, and the
// outermost that has its methods serves it.
func As[T any](sink Sink) (ability T, found bool) {
	wrapper, wraps := sink.(Wrapper)
	if wraps {
		if ability, found = As[T](wrapper.Unwrap()); !found {
			return ability, false
		}
	}
	if own, has := sink.(T); has {
		return own, true
	}
	return ability, found
}
