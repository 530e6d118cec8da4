package main

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// sizeValue is a flag of bytes. As in perftest and iperf, k, M and G are powers of 1024, however
// they are spelt.
type sizeValue int

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?|\.\d+) *(?:([kmg])i?)?(?:b|bytes?)?$`)

func (s *sizeValue) Set(typed string) error {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(typed)))
	if match == nil {
		return errors.New("write a number of bytes, such as 64, 4KiB or 1M")
	}
	size, _ := new(big.Rat).SetString(match[1]) // the pattern allows only numbers
	size.Mul(size, big.NewRat(1<<(10*slices.Index([]string{"", "k", "m", "g"}, match[2])), 1))
	switch {
	case !size.IsInt():
		return errors.New("that is not a whole number of bytes")
	case size.Cmp(big.NewRat(math.MaxInt, 1)) > 0:
		return errors.New("that is too large")
	}
	*s = sizeValue(size.Num().Int64())
	return nil
}

func (s *sizeValue) String() string { return strconv.Itoa(int(*s)) }
func (*sizeValue) Type() string     { return "size" }

// durationValue is a flag of time, which is never negative. A bare number is seconds.
type durationValue time.Duration

// longUnit matches a unit that is set off or spelt out, as in "2 s" and "1min".
var longUnit = regexp.MustCompile(` *(?:([mu]?s)(?:ec(?:ond)?s?)?|(m)(?:in(?:ute)?s?)?|(h)(?:ours?)?) *`)

func (d *durationValue) Set(typed string) error {
	typed = longUnit.ReplaceAllString(strings.ToLower(strings.TrimSpace(typed)), "$1$2$3")
	if strings.Trim(typed, "0123456789.") == "" {
		typed += "s"
	}
	duration, err := time.ParseDuration(typed)
	if err != nil || duration < 0 {
		return errors.New("write a length of time, such as 2, 2s, 500ms or 1m")
	}
	*d = durationValue(duration)
	return nil
}

func (d *durationValue) String() string { return time.Duration(*d).String() }
func (*durationValue) Type() string     { return "duration" }

// choiceValue is a flag that takes one of a few words.
type choiceValue[T ~string] struct {
	value   *T
	choices []string
}

// addChoiceFlag adds a flag whose default is *value, and lists its choices in the help and the
// shell's completion.
func addChoiceFlag[T ~string](cmd *cobra.Command, value *T, name string, choices []T, usage string) {
	flag := choiceValue[T]{value: value}
	for _, choice := range choices {
		flag.choices = append(flag.choices, string(choice))
	}
	cmd.Flags().Var(flag, name, usage)
	// This fails only for a flag that is missing, or has a completion already.
	_ = cmd.RegisterFlagCompletionFunc(name, cobra.FixedCompletions(flag.choices, cobra.ShellCompDirectiveNoFileComp))
}

func (c choiceValue[T]) Set(typed string) error {
	typed = strings.ReplaceAll(strings.TrimSpace(typed), "_", "-")
	index := slices.IndexFunc(c.choices, func(choice string) bool { return strings.EqualFold(choice, typed) })
	if index < 0 {
		return fmt.Errorf("choose one of %s", strings.Join(c.choices, ", "))
	}
	*c.value = T(c.choices[index])
	return nil
}

func (c choiceValue[T]) String() string { return string(*c.value) }
func (c choiceValue[T]) Type() string   { return strings.Join(c.choices, "|") }
