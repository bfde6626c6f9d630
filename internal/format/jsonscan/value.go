package jsonscan

import "iter"

// Value is one JSON value, or a missing one if it is zero.
type Value struct {
	// Raw is the value as the text spells it, with no space around it.
	Raw   string
	index *Index
	token int32
}

// Of returns the value of a text with no space around it, unchecked. A walk over it stops where it is malformed.
func Of(raw string) Value { return Value{Raw: raw} }

// Exists reports whether the value is not missing.
func (v Value) Exists() bool { return v.Raw != "" }

// IsNull reports whether the value is null or missing.
func (v Value) IsNull() bool { return v.Raw == "" || v.Raw == "null" }

// IsObject reports whether the value is an object.
func (v Value) IsObject() bool { return byteAt(v.Raw, 0) == '{' }

// IsArray reports whether the value is an array.
func (v Value) IsArray() bool { return byteAt(v.Raw, 0) == '[' }

// IsString reports whether the value is a string.
func (v Value) IsString() bool { return len(v.Raw) > 1 && v.Raw[0] == '"' }

// Str returns a string's content, and "" for any other value.
func (v Value) Str() string {
	if !v.IsString() {
		return ""
	}
	text, _ := Unescape(v.Raw[1 : len(v.Raw)-1])
	return text
}

// Text is Str, except that it returns a value that is neither a string nor null as it is spelt.
func (v Value) Text() string {
	if v.IsString() || v.IsNull() {
		return v.Str()
	}
	return v.Raw
}

// Len counts an object's members or an array's elements.
func (v Value) Len() (n int) {
	if v.IsObject() || v.IsArray() {
		v.walk(func(string, Value) bool { n++; return true })
	}
	return n
}

// Get returns an object's first member of that name, or the missing value.
func (v Value) Get(name string) Value {
	for member, value := range v.Members() {
		if member == name {
			return value
		}
	}
	return Value{}
}

// Members iterates over an object's names and values. Any other value has none.
func (v Value) Members() iter.Seq2[string, Value] {
	return func(yield func(string, Value) bool) {
		if v.IsObject() {
			v.walk(yield)
		}
	}
}

// Elements iterates over an array's values. Any other value has none.
func (v Value) Elements() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		if v.IsArray() {
			v.walk(func(_ string, element Value) bool { return yield(element) })
		}
	}
}

func (v Value) walk(yield func(string, Value) bool) {
	if v.index == nil {
		v.walkText(yield)
		return
	}
	tokens := v.index.tokens[:v.index.tokens[v.token].after]
	base := tokens[v.token].start
	for i := v.token + 1; int(i) < len(tokens); i = tokens[i].after {
		t, member := &tokens[i], ""
		if t.to > 0 {
			member = v.Raw[t.from-base : t.to-base]
		}
		if t.escaped {
			member, _ = Unescape(member)
		}
		if !yield(member, Value{v.Raw[t.start-base : t.end-base], v.index, i}) {
			return
		}
	}
}

// walkNesting bounds the stack that a walk over unchecked text takes.
const walkNesting = 10_000

func (v Value) walkText(yield func(string, Value) bool) {
	s, i := scanner{text: v.Raw}, 0
	// next reads the value after the bracket, comma or colon at i, and moves on to the one that follows.
	next := func() Value {
		start := skipSpace(v.Raw, i+1)
		if i = s.value(start, walkNesting); i < 0 {
			return Value{}
		}
		raw := v.Raw[start:i]
		i = skipSpace(v.Raw, i)
		return Value{Raw: raw}
	}
	for more := true; more; more = byteAt(v.Raw, i) == ',' {
		var member Value
		if v.IsObject() {
			if member = next(); !member.IsString() || byteAt(v.Raw, i) != ':' {
				return
			}
		}
		if value := next(); !value.Exists() || !yield(member.Str(), value) {
			return
		}
	}
}
