package terminal_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/superplanehq/fleet-manager/cmd/fleet-manager/internal/terminal"
)

func TestAnyTextKeepsItsRowAndSurvivesJSON(t *testing.T) {
	var all strings.Builder
	for r := range rune(0x3000) { // every control code, and much else
		all.WriteRune(r)
	}
	text := all.String() + "\r\n\\\u009b"

	var table, document strings.Builder
	rows := terminal.NewTable("TEXT", "END")
	rows.Row(text+"\xff\x9b", "end")
	rows.Print(&table)
	out := table.String()
	if strings.Count(out, "\n") != 2 || !utf8.ValidString(out) || strings.ContainsFunc(strings.ReplaceAll(out, "\n", ""), unicode.IsControl) {
		t.Errorf("the table is %q", out)
	}

	if err := terminal.JSON(&document, text); err != nil {
		t.Fatal(err)
	}
	var read string
	if err := json.Unmarshal([]byte(document.String()), &read); err != nil || read != text {
		t.Errorf("a program reads %q, %v", read, err)
	}
}

func TestDuration(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second:                   "0s", // the server's clock may be ahead
		time.Minute - time.Millisecond: "59s",
		200 * time.Second:              "3m20s",
		time.Hour:                      "1h0m",
		52*time.Hour + 59*time.Minute:  "2d4h",
	} {
		if got := terminal.Duration(d); got != want {
			t.Errorf("%v is %q, want %q", d, got, want)
		}
	}
}
