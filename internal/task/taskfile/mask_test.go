package taskfile

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
)

func TestMasksHideEverySpellingAndComeBack(t *testing.T) {
	for _, text := range []string{
		"# Shop\nsource:\n  url: mysql://u:hunter2@db/shop  # primary\n  exclude: [tmp_*]\n",
		"source.url: 'mysql://u@t#c:it''s #hunter2@x@db:3306/shop'\r\nsink.url: \"mysql://u:\\u0068unter2\\\"@db/copy\"\r\n",
		"{\n\t\"source\": {\"url\": \"mysql:\\/\\/u:hunter2@db\\/shop\"}, \"sink\": {\"url\": \"mysql://u:hunter2@db/shop\"}\n}",
		"source:\n  url: >-\n    mysql://u:hunter2@db/shop\nname: a\n",
		"source:\n  url: |\n    mysql://u:hunter2@db/shop\nname: a\n",
		"source:\n  url: mysql://u:long\n    hunter2@db/shop\n",
		"source.url: mysql://u:${P}@db/shop?tls=true&token=hunter2\n",
		minimal + "# url: mysql://u:hunter2@old/shop\n#  webhook: https://chat/hunter2\nname: a # password: hunter2\n",
		"source.url: mysql://u:hunter2222@db/shop # it is hunter2222\n",
		minimal + "alerts:\n  webhook: https://chat/hunter2\n  headers:\n    Authorization: Bearer hunter2\n    X-Id: 1\n",
		minimal + "alerts: {webhook: 'https://chat/hunter2', headers: ['X-Key: hunter2', 'Authorization: Bearer ${T}']}\n",
		minimal + "  cascadeSecret: hunter2\n",
		minimal + "transforms:\n- mask:\n    a: {method: hash, secret: hunter2}\n    'b:c': {method: hash, secret: 'x: hunter2'}\n" +
			"- mask:\n    a:\n      method: hash\n      secret: hunter2b\n    d:\n      method: hash\n      secret: ${P}\n",
	} {
		t.Setenv("P", "p")
		t.Setenv("T", "t")
		masked, err := Mask(text, NumberComments, schemes)
		if err != nil || strings.Contains(masked.Text, "unter2") || strings.Count(masked.Text, "${") != strings.Count(text, "${") {
			t.Errorf("%q is masked as %q: %v", text, masked.Text, err)
			continue
		}
		back, err := Unmask(Input{Text: masked.Text}, nil, text, schemes)
		if err != nil || strings.Count(back, "unter2") != strings.Count(text, "unter2") {
			t.Errorf("%q comes back as %q: %v", text, back, err)
		} else if !reflect.DeepEqual(load(t, Input{Text: back}), load(t, Input{Text: text})) {
			t.Errorf("%q comes back as another task: %q", text, back)
		}
	}
	if masked, err := Mask("source.url: mysql://u:hunter2", NumberComments, schemes); err != nil || strings.Contains(masked.Text, "hunter2") {
		t.Errorf("half a URL is masked as %q: %v", masked.Text, err)
	}
	if masked, err := Mask(minimal+"  password: hunter2\n", NumberComments, schemes); err == nil {
		t.Errorf("an unknown key is shown: %q", masked.Text)
	}
}

func TestAStoredSecretGoesNowhereElse(t *testing.T) {
	const stored = "# was mysql://u:hunter2@old/shop\n" + minimal + "alerts:\n  webhook: https://chat/hook\n  headers: {X-Key: hunter2}\n"
	masked, err := Mask(stored, NumberComments, schemes)
	if err != nil {
		t.Fatal(err)
	}
	for edit, allowed := range map[[2]string]bool{
		{"db/shop", "db/other?schema=a"}:                       true,
		{"db/shop", "elsewhere/shop"}:                          false,
		{"db/shop", "db:3307/shop"}:                            false,
		{"db/shop", "db/shop?tls=false"}:                       false,
		{"db/shop", "db/shop?oauth-url=https://elsewhere"}:     false,
		{"u:***@db", "root:***@db"}:                            false,
		{"alerts:", "sink.url: mysql://u:***@db/a\nalerts:"}:   false,
		{`webhook: "***"`, "webhook: https://chat/other-hook"}: false,
	} {
		text, err := Unmask(Input{Text: strings.Replace(masked.Text, edit[0], edit[1], 1)}, nil, stored, schemes)
		if got := fmt.Sprint(err); allowed != (err == nil) || allowed != strings.Contains(text, "hunter2") || strings.Contains(got, "hunter2") {
			t.Errorf("%q: %q, %v", edit, text, err)
		}
	}

	const comment = "# ***1"
	text, err := Unmask(Input{Text: "alerts.webhook: |\n  https://elsewhere/ " + comment + "\nname: 'a " + comment + "'\n"}, nil, stored, schemes)
	if err != nil || strings.Contains(text, "hunter2") {
		t.Errorf("a comment's secret has entered a value: %q, %v", text, err)
	}

	const password = `a@b:c/%41 #'"${X}?tls=`
	text, err = Unmask(Input{Text: strings.Replace(masked.Text, "@db", "@new", 1)}, map[string]string{"source.url password": password}, stored, schemes)
	if err != nil {
		t.Fatal(err)
	}
	if u, _ := schemes.Parse(load(t, Input{Text: text}).Source.URL); u.Password != password || u.Host != "new" {
		t.Errorf("a typed password arrives as %q at %s", u.Password, u.Host)
	}
}

func TestAHashSecretStaysWithItsMask(t *testing.T) {
	rule := func(table, secret string) string {
		return fmt.Sprintf("- {tables: [%s], mask: {email: {method: hash, secret: %s}}}\n", table, secret)
	}
	const head, hidden = minimal + "transforms:\n", `"***"`
	stored := head + rule("a", "first") + rule("b", "second")
	text, err := Unmask(Input{Text: head + rule("b", hidden) + rule("a", hidden)}, nil, stored, schemes)
	if want := head + rule("b", `"second"`) + rule("a", `"first"`); text != want {
		t.Errorf("moved rules are stored as %q: %v", text, err)
	}
	if text, err = Unmask(Input{Text: head + rule("b", hidden)}, nil, stored, schemes); strings.Contains(text, "first") {
		t.Errorf("a rule has taken another's secret: %q, %v", text, err)
	}
}

func TestTheCascadeSecretIsNeverShownOrStored(t *testing.T) {
	input := Input{Text: "source.url: mysql://u@db/shop", Overrides: []Override{{Flag: "--set", Key: KeyCascadeSecret, Value: "hunter2"}}}
	spec := load(t, input)
	if shown := fmt.Sprintf("%+v %+v", spec, input.Storable()); spec.Source.CascadeSecret != "hunter2" || strings.Contains(shown, "hunter2") {
		t.Errorf("the task is %s", shown)
	}
}
