package api

import (
	"encoding/json"
	"flag"
	"maps"
	"net/http"
	"os"
	"path"
	"reflect"
	"strings"
	"testing"

	"github.com/invopop/jsonschema"
)

var update = flag.Bool("update", false, "write openapi.json anew")

type object = map[string]any

var parameters = map[string][2]string{
	"start":   {"string", "A time as in RFC 3339, or an age such as 10m."},
	"end":     {"string", "The same; default now."},
	"points":  {"integer", "About how many points to return; default 600."},
	"zip":     {"boolean", "A .zip in place of a .tar.gz."},
	"level":   {"string", "The lowest level: debug, info, warn or error."},
	"grep":    {"string", "Only entries that hold this text, in any case."},
	"lines":   {"integer", "Only so many of the newest entries."},
	"id":      {"integer", "Only this row; may be repeated."},
	"values":  {"boolean", "Include each row's values."},
	"check":   {"boolean", "Run preflight first; default true."},
	"forget":  {"boolean", "Reset the task first, which removes its checkpoint; default false."},
	"replace": {"boolean", "Take the name of a task with another source or sink, which is reset; default false."},
}

// describe derives the description from the routes and their Go types.
func describe(t *testing.T) []byte {
	schemas := jsonschema.Definitions{}
	reflector := jsonschema.Reflector{Anonymous: true, AllowAdditionalProperties: true, RequiredFromJSONSchemaTags: true, Namer: func(t reflect.Type) string {
		if t.Kind() != reflect.Struct || t.PkgPath() == "time" {
			return ""
		}
		// Generated clients name their types after the schemas, so the published prefixes are fixed.
		prefix := path.Base(t.PkgPath())
		if prefix == "control" {
			prefix = "operate"
		}
		return prefix + "." + t.Name()
	}}
	content := func(of reflect.Type) object {
		switch of {
		case reflect.TypeFor[string]():
			return object{"application/yaml": object{"schema": object{"type": "string"}}}
		case reflect.TypeFor[file]():
			return object{"*/*": object{}}
		}
		schema := reflector.ReflectFromType(of)
		maps.Copy(schemas, schema.Definitions)
		schema.Definitions, schema.Version = nil, ""
		return object{"application/json": object{"schema": schema}}
	}
	paths, shared := map[string]object{}, object{"name": object{"name": "name", "in": "path", "required": true, "schema": object{"type": "string"}}}
	for name, p := range parameters {
		shared[name] = object{"name": name, "in": "query", "description": p[1], "schema": object{"type": p[0]}}
	}
	for _, r := range routes {
		operation := object{"summary": r.summary, "responses": object{
			"200": object{"description": "The result", "content": content(r.result)}, "default": object{"$ref": "#/components/responses/failure"},
		}}
		names, used := r.query, []object{}
		if strings.Contains(r.path, "{name}") {
			names = append([]string{"name"}, names...)
		}
		for _, name := range names {
			if used = append(used, object{"$ref": "#/components/parameters/" + name}); shared[name] == nil {
				t.Errorf("the parameter %s has no description", name)
			}
			operation["parameters"] = used
		}
		if r.body != nil {
			operation["requestBody"] = object{"content": content(r.body)}
		}
		if paths[r.path] == nil {
			paths[r.path] = object{}
		}
		paths[r.path][strings.ToLower(r.method)] = operation
	}
	failure := object{"description": "What went wrong", "content": content(reflect.TypeFor[Failure]())}
	for _, schema := range schemas {
		for field := schema.Properties.Oldest(); field != nil; field = field.Next() {
			switch field.Key {
			case "catchUpSeconds", "retentionLeftSeconds":
				field.Value = nullable(field.Value)
			case "lines":
				field.Value.AdditionalProperties.Items = nullable(field.Value.AdditionalProperties.Items)
			}
		}
	}
	text, err := json.MarshalIndent(object{
		"openapi": "3.1.0", "info": object{"title": "millrace", "version": "1"}, "servers": []object{{"url": prefix}},
		"security": []object{{"token": []string{}}, {}}, "paths": paths,
		"components": object{
			"schemas": schemas, "parameters": shared, "responses": object{"failure": failure},
			"securitySchemes": object{"token": object{"type": "http", "scheme": "bearer"}},
		},
	}, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	return []byte(strings.ReplaceAll(string(text), "#/$defs/", "#/components/schemas/") + "\n")
}

func nullable(schema *jsonschema.Schema) *jsonschema.Schema {
	return &jsonschema.Schema{OneOf: []*jsonschema.Schema{schema, {Type: "null"}}}
}

func TestTheDescriptionIsThatOfTheRoutes(t *testing.T) {
	want := describe(t)
	if *update {
		if err := os.WriteFile("openapi.json", want, 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	s := serve(t, Options{})
	_, served := s.send(t, http.MethodGet, prefix+"/openapi.json", "")
	if served != string(want) {
		t.Fatal("openapi.json is out of date; run go test ./internal/server/api -update")
	}
	var document struct{ Paths map[string]object }
	if err := json.Unmarshal([]byte(served), &document); err != nil {
		t.Fatal(err)
	}
	for route, operations := range document.Paths {
		for _, method := range []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete} {
			_, body := s.send(t, method, prefix+strings.ReplaceAll(route, "{name}", "none"), "")
			if described := operations[strings.ToLower(method)] != nil; described == strings.Contains(body, `"kind":"no-route"`) {
				t.Errorf("%s %s: described %v, and answered with %.200s", method, route, described, body)
			}
		}
	}
}
