// Package stream has what the readers and writers of a stream of samples share: checking one that
// comes from outside, keeping those that a late reader needs, and hiding who the callers are.
package stream

import (
	"bytes"
	"encoding/json"
	"reflect"
	"time"

	"llmtop/internal/sample"
	"llmtop/internal/text"
)

// No true sample comes near these. Three bytes of JSON, "{},", can take 200 of memory.
const (
	maxBytes   = 1 << 20
	maxObjects = 10_000
)

// Parse reads a sample that came from a file or another machine, cleans its text and masks its flags.
func Parse(line []byte) (s sample.Sample, ok bool) {
	tooLarge := len(line) > maxBytes || bytes.Count(line, []byte("{")) > maxObjects
	if tooLarge {
		return sample.Sample{}, false
	}
	if err := json.Unmarshal(line, &s); err != nil {
		return sample.Sample{}, false
	}
	cleanAll(&s, text.MaxText)
	return s, true
}

// CleanAll makes all text under p, a pointer to results that came from a file or another
// machine, printable and bounded. They hold llmtop's own advice, which is longer than MaxText.
func CleanAll(p any) { cleanAll(p, 10*text.MaxText) }

func cleanAll(p any, most int) {
	walk(reflect.ValueOf(p), func(v reflect.Value) {
		switch v.Kind() {
		case reflect.String:
			v.SetString(text.CleanTo(v.String(), most))
		case reflect.Struct:
			maskFields(v)
		}
	})
}

// maskFields hides the secrets in a struct's command line and log, which an older llmtop can have let through.
func maskFields(v reflect.Value) {
	if line, ok := v.Addr().Interface().(*sample.LogLine); ok {
		line.Text = text.HideSecrets(line.Text)
	}
	for i := range v.NumField() {
		field := v.Field(i)
		if field.Kind() != reflect.Slice || field.Len() == 0 || field.Type().Elem().Kind() != reflect.String {
			continue
		}
		name := v.Type().Field(i).Name
		if name != "Flags" && name != "LogTail" {
			continue
		}
		words := make([]string, field.Len())
		for j := range words {
			words[j] = field.Index(j).String()
		}
		if name == "Flags" {
			words = text.ScrubArgs(words)
		}
		for j, word := range words {
			if name == "LogTail" {
				word = text.HideSecrets(word)
			}
			field.Index(j).SetString(word)
		}
	}
}

// MapText replaces each text under p, a pointer, with what f makes of it. It is for anonymising
// a recording such as the demo's, where no field may be missed.
func MapText(p any, f func(string) string) {
	walk(reflect.ValueOf(p), func(v reflect.Value) {
		if v.Kind() == reflect.String {
			v.SetString(f(v.String()))
		}
	})
}

// ShiftAll moves every known time under p, a pointer, by d.
func ShiftAll(p any, d time.Duration) {
	walk(reflect.ValueOf(p), func(v reflect.Value) {
		if t, ok := v.Addr().Interface().(*time.Time); ok && !t.IsZero() {
			*t = t.Add(d)
		}
	})
}

// walk visits strings and times, and each other struct after its fields. It reflects so that a field added later is not missed.
func walk(v reflect.Value, visit func(reflect.Value)) {
	switch kind := v.Kind(); {
	case kind == reflect.String, kind == reflect.Struct && v.Type() == reflect.TypeFor[time.Time]():
		if v.CanSet() {
			visit(v)
		}
	case kind == reflect.Pointer && !v.IsNil():
		walk(v.Elem(), visit)
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Value.Fields builds a StructField for each, and this runs on every sample read
			walk(v.Field(i), visit)
		}
		if v.CanSet() {
			visit(v)
		}
	case kind == reflect.Slice && v.Type().Elem().Kind() != reflect.Uint8:
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	case kind == reflect.Map && v.Len() > 0 && v.CanSet():
		walked := reflect.MakeMap(v.Type())
		for key, value := range v.Seq2() {
			walked.SetMapIndex(walkCopy(key, visit), walkCopy(value, visit))
		}
		v.Set(walked)
	}
}

// walkCopy is walk for what cannot be set in place.
func walkCopy(v reflect.Value, visit func(reflect.Value)) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	walk(c, visit)
	return c
}
