package taskfile

import (
	"fmt"
	"strings"
	"testing"
)

// commented has a comment in each place that takes one, and each mentions hunter2. No other # begins a comment.
const commented = `# the old password was hunter2
%YAML 1.2 # hunter2 a
--- # hunter2 b
source: # hunter2 c
	# hunter2 after a tab
  url: mysql://u@db/shop?password-file=a#b   #hunter2 d # and 'more
  tables: ['é # x', "b \" # y",# hunter2 e
    c#d] # x', "b \" # y",# hunter2 e
  exclude:
    - 'it''s
      # hunter2 inside
      long # z'	# hunter2 f
    - "a"# hunter2 g
transforms:
  - filter: | # hunter2 h
      a == "x # hunter"
      # hunter2 i
      && b != "#"
  - filter: >- # hunter2 ü
      a # b
name: a # ***1 hunter2
#hunter2 `

func maskComments(t *testing.T, text string, hide CommentMask) string {
	t.Helper()
	masked, err := Mask(text, hide, schemes)
	if err != nil || strings.Contains(masked.Text, "hunter2") {
		t.Fatalf("%q is masked as %q: %v", text, masked.Text, err)
	}
	return masked.Text
}

func TestCommentsAreHiddenAndComeBackInPlace(t *testing.T) {
	for _, lineEnd := range []string{"\n", "\r\n", "\r"} {
		stored := "\ufeff" + strings.ReplaceAll(commented, "\n", lineEnd)
		masked := maskComments(t, stored, NumberComments)
		for _, value := range []string{"a#b ", `'é # x', "b \" # y",`, "c#d]", "long # z'", `"x # hunter"`, `"#"`, "a # b"} {
			if !strings.Contains(masked, value) {
				t.Errorf("%q is gone from %s", value, masked)
			}
		}
		if got, want := strings.Count(masked, "# ***"), strings.Count(commented, "hunter2"); got != want {
			t.Errorf("%d markers stand for %d comments in %s", got, want, masked)
		}
		if again := maskComments(t, masked, HideTypedComments); again != masked {
			t.Errorf("an unchanged draft is masked as %s", again)
		}
		if back, err := Unmask(Input{Text: strings.ReplaceAll(masked, "\n", lineEnd)}, nil, stored, schemes); back != commented {
			t.Errorf("the file comes back as %s: %v", back, err)
		}
	}
}

func TestMarkersFollowAnEdit(t *testing.T) {
	const stored = "# one hunter2\nname: a # two hunter2\nmode: full # three hunter2\n"
	for draft, want := range map[string]string{
		"mode: full # ***3\nname: b  # ***2 \n# ***1\n": "mode: full # three hunter2\nname: b  # two hunter2\n# one hunter2\n",
		"name: a\nmode: full # ***3\n":                  "name: a\nmode: full # three hunter2\n",
		"# ***2\nname: a # ***2\n":                      "# two hunter2\nname: a # two hunter2\n",
		"# new\nname: a # ***2, and more\n":             "# new\nname: a # two hunter2, and more\n",
		"# ***\n# ***0\n# ***4\nname: a\n":              "# ***\n# ***0\n# ***4\nname: a\n",
		"#name: a # ***2\nmode: full\n":                 "#name: a # two hunter2\nmode: full\n",
		"name: '# ***1'\nmode: |\n  a # ***2\n":         "name: '# ***1'\nmode: |\n  a # ***2\n",
	} {
		if got, err := Unmask(Input{Text: draft}, nil, stored, schemes); got != want {
			t.Errorf("%q is stored as %q: %v", draft, got, err)
		}
	}
	if got := maskComments(t, "# hunter2\nname: a # ***2 hunter2\n#mode: hunter2 # ***3\n", HideTypedComments); got != "# ***\nname: a # ***2 ***\n# *** # ***3\n" {
		t.Errorf("typed comments are masked as %q", got)
	}
	for _, draft := range []string{"name: 'a # ***2\n", "title: a # ***2\n", "name: [ # ***2\n", strings.Repeat("# ***1\n", 30000)} {
		if _, err := Unmask(Input{Text: draft}, nil, stored, schemes); err == nil || strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%.20q fails with %v", draft, err)
		}
	}
}

func TestTheCommentsAroundASecretSurvive(t *testing.T) {
	for _, stored := range []string{
		"source.url: >- # hunter2 a\n  mysql://u:pw@db/shop\n# hunter2 b\n",
		"source.url: | # hunter2 a\n  mysql://u:pw@db/shop\n# hunter2 b\n",
		"source.url: 'mysql://u:p #w@db/shop' # hunter2 a\n# hunter2 b\n",
	} {
		back, err := Unmask(Input{Text: maskComments(t, stored, NumberComments)}, nil, stored, schemes)
		if !strings.HasSuffix(back, " # hunter2 a\n# hunter2 b\n") || load(t, Input{Text: back}).Source.URL != load(t, Input{Text: stored}).Source.URL {
			t.Errorf("%q comes back as %q: %v", stored, back, err)
		}
	}
}
