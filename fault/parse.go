package fault

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/iwarp/iwarp/rdmap"
)

const startupKind = "startup"

var (
	detachedUnit = regexp.MustCompile(`(\d)\s+(%|[muµ]?s\b|m\b)`)
	badField     = regexp.MustCompile(`^\s*bad[- ]?`)
	codePattern  = regexp.MustCompile(`^(\w+)/(\w+)/(\w+)$`)

	sides = map[string]Side{
		"client": Client, "initiator": Client, "server": Server, "responder": Server, "either": Either, "both": Either,
	}
)

// Parse reads a fault: an action with its value, and then what selects the messages.
//
//	split[=BYTES]  delay=DURATION  stall[=DURATION]  reset  terminate[=LAYER/TYPE/CODE]
//	bad-crc  bad-stag  bad-msn
//	at=N  every=N  chance=5%  from=client|server  to=client|server  kind=send+write
//
// Commas, colons, equals signs and spaces all separate words, and "@3" is "at=3".
func Parse(text string) (Fault, error) {
	f, err := parse(text)
	if err == nil {
		err = f.Check(false)
	}
	if err != nil {
		return Fault{}, fmt.Errorf("fault %q: %w", text, err)
	}
	return f, nil
}

// MustParse is [Parse] for faults that are written in a program. It panics on an error.
func MustParse(texts ...string) []Fault {
	faults := make([]Fault, len(texts))
	for i, text := range texts {
		var err error
		if faults[i], err = Parse(text); err != nil {
			panic(err)
		}
	}
	return faults
}

func parse(text string) (f Fault, err error) {
	text = strings.NewReplacer("_", "-", "@", " at ").Replace(strings.ToLower(text))
	text = detachedUnit.ReplaceAllString(badField.ReplaceAllString(text, "bad-"), "$1$2")
	words := strings.FieldsFunc(text, func(r rune) bool { return unicode.IsSpace(r) || strings.ContainsRune(",:=+|", r) })
	if len(words) == 0 || !slices.Contains(actionNames, words[0]) {
		return f, fmt.Errorf("begin with one of %s", strings.Join(actionNames[Split:], ", "))
	}
	f.Action, words = Action(slices.Index(actionNames, words[0])), words[1:]
	if len(words) > 0 && !unicode.IsLetter(rune(words[0][0])) {
		err, words = f.setValue(words[0]), words[1:]
	}
	given := map[string]bool{}
	for ; err == nil && len(words) > 0; words = words[1:] {
		if f.addKind(words[0]) {
			continue
		}
		key := words[0]
		set, known := settings[key]
		switch {
		case !known:
			return f, fmt.Errorf("%q is not one of at, every, chance, from, to and kind, nor a kind (%s)", key, kindNames())
		case len(words) == 1:
			return f, fmt.Errorf("%s needs a value", key)
		case given[key] && key != "kind", key == "to" && given["from"], key == "from" && given["to"]:
			return f, fmt.Errorf("%s repeats an earlier setting; give each fault on its own", key)
		}
		given[key], words = true, words[1:]
		err = set(&f, words[0])
	}
	return f, err
}

var settings = map[string]func(f *Fault, value string) error{
	"at":     func(f *Fault, value string) error { return parseCount(&f.At, "at", value) },
	"every":  func(f *Fault, value string) error { return parseCount(&f.Every, "every", value) },
	"chance": (*Fault).setChance,
	"from":   (*Fault).setSide,
	"to": func(f *Fault, value string) error {
		err := f.setSide(value)
		if f.From != Either {
			f.From = f.From.peer()
		}
		return err
	},
	"kind": func(f *Fault, value string) error {
		if !f.addKind(value) {
			return fmt.Errorf("%q is no kind of message; choose from %s", value, kindNames())
		}
		return nil
	},
}

func parseCount(count *int, name, value string) (err error) {
	if *count, err = strconv.Atoi(value); err != nil || *count < 1 {
		return fmt.Errorf("%s is %q, but must be a whole number from 1", name, value)
	}
	return nil
}

func (f *Fault) setValue(value string) (err error) {
	switch f.Action {
	case Split:
		return parseCount(&f.Size, "the size in bytes", value)
	case Delay, Stall:
		if f.Duration, err = time.ParseDuration(value); err != nil || f.Duration <= 0 {
			return fmt.Errorf("the length is %q, but must be above 0 and have a unit, as in 50ms or 2s", value)
		}
		return nil
	case Terminate:
		return f.setCode(value)
	}
	return fmt.Errorf("%v takes no value; to strike one message, write %[1]v,at=%s", f.Action, value)
}

func (f *Fault) setCode(value string) error {
	invalid := errors.New("write the code as layer/type/code, as in terminate=1/2/2; at=N picks the message")
	parts := codePattern.FindStringSubmatch(value)
	if parts == nil {
		return invalid
	}
	for i, field := range []*uint8{&f.Code.Layer, &f.Code.Type, &f.Code.Number} {
		digits, base := parts[1+i], 10
		if hex, ok := strings.CutPrefix(digits, "0x"); ok {
			digits, base = hex, 16
		}
		number, err := strconv.ParseUint(digits, base, 8)
		if *field = uint8(number); err != nil {
			return invalid
		}
	}
	return nil
}

func (f *Fault) setChance(value string) (err error) {
	number, percent := strings.CutSuffix(value, "%")
	if f.Chance, err = strconv.ParseFloat(number, 64); percent {
		f.Chance /= 100
	}
	if err != nil || !(f.Chance > 0 && f.Chance <= 1) {
		return fmt.Errorf("the chance is %q, but must be above 0 and at most 1 or 100%%, as in 0.05 or 5%%", value)
	}
	return nil
}

func (f *Fault) setSide(value string) error {
	side, known := sides[value]
	if f.From = side; !known {
		return fmt.Errorf("%q is no side; write client or server", value)
	}
	return nil
}

func (f *Fault) addKind(name string) bool {
	if name == startupKind || name == "start-up" {
		f.Startup = true
		return true
	}
	for op := rdmap.Opcode(0); op.Defined(); op++ {
		if op.Kind() == name || op.Kind() == name+"-request" {
			f.Kinds = append(f.Kinds, op)
			return true
		}
	}
	return false
}

func kindNames() string {
	names := []string{startupKind}
	for op := rdmap.Opcode(0); op.Defined(); op++ {
		names = append(names, op.Kind())
	}
	return strings.Join(names, ", ")
}
