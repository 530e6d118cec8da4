package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/iwarp/iwarp/internal/demo"
	"github.com/iwarp/iwarp/internal/record"
	"github.com/iwarp/iwarp/internal/report"
	"github.com/iwarp/iwarp/internal/text"
)

func init() { register(newDemoCommand) }

const demoNextSteps = `
Next, add -v to read what each field is for; play a scene of 'iwarpd demo --list';
measure with 'iwarpd bench'; or try 'iwarpd serve' with 'iwarpd ping 127.0.0.1'.
`

type demoCommand struct {
	*cobra.Command
	list, verbose bool
	page          string
	json          *bool
	connect       *connectFlags
}

func newDemoCommand() *cobra.Command {
	c := &demoCommand{Command: &cobra.Command{
		Use:   "demo [SCENE]",
		Short: "Watch a Send, a Write and a Read, layer by layer",
		Long: `Demo connects two RNICs in this process over loopback, and plays a scene on them. It
explains the bytes that passed between them, field by field. The default scene is the tour.

` + strings.TrimSuffix(sceneList(), "\n"),
		Example: `  iwarpd demo
  iwarpd demo --markers --mpa-rev 1
  iwarpd demo no-receive -v
  iwarpd demo out-of-order --pcap sctp.pcapng --page sctp.html`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(sceneNames(), cobra.ShellCompDirectiveNoFileComp),
	}}
	c.Flags().BoolVar(&c.list, "list", false, "list the scenes")
	c.Flags().StringVar(&c.page, "page", "", "also explain the scene on an HTML page in `FILE`, as report does")
	c.Flags().BoolVarP(&c.verbose, "verbose", "v", false, "say what each field is for")
	c.json, c.connect = addJSONFlag(c.Command), addConnectFlags(c.Command)
	c.RunE = func(_ *cobra.Command, args []string) error { return c.run(args) }
	return c.Command
}

func sceneNames() (names []string) {
	for _, scene := range demo.Scenes {
		names = append(names, scene.Name)
	}
	return names
}

func sceneList() string {
	var list strings.Builder
	for _, scene := range demo.Scenes {
		fmt.Fprintf(&list, "  %-13s %s\n", scene.Name, scene.Summary)
	}
	return list.String()
}

func findScene(args []string) (*demo.Scene, error) {
	if len(args) == 0 {
		return demo.Tour, nil
	}
	var name string
	names := sceneNames()
	if err := (choiceValue[string]{&name, names}).Set(args[0]); err != nil {
		if near := text.Near(args[0], names); near != nil {
			err = withHint(err, "did you mean %s?", near[0])
		}
		return nil, fmt.Errorf("no scene is called %q; %w", args[0], err)
	}
	return demo.Scenes[slices.Index(names, name)], nil
}

func (c *demoCommand) run(args []string) (err error) {
	switch {
	case c.list && *c.json:
		return printJSON(c.Command, map[string][]*demo.Scene{"scenes": demo.Scenes}, nil)
	case c.list:
		_, err := fmt.Fprint(c.OutOrStdout(), sceneList())
		return err
	}
	scene, err := findScene(args)
	if err != nil {
		return err
	}
	if err := checkOutput("--page", c.page); err != nil {
		return err
	}
	// The file gets the scene's own capture, in place of the devices'.
	var file *record.Recorder
	if c.connect.pcap != "" {
		if file, err = record.Open(c.connect.pcap); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		c.connect.pcap = ""
	}
	return c.connect.with(c.Command, func(ctx context.Context, client *rnic) error {
		server, err := c.connect.open()
		if err != nil {
			return err
		}
		story, err := scene.Play(ctx, client.device, server.device, client.options)
		if file != nil {
			file.Append(story.Capture)
		}
		if err == nil && c.page != "" {
			_, err = report.Save(c.page, "iwarpd demo "+scene.Name, report.Bytes(story.Capture))
		}
		return c.tell(story, errors.Join(err, server.Close()))
	})
}

func (c *demoCommand) tell(story *demo.Story, err error) error {
	if *c.json {
		return printJSON(c.Command, story, err)
	}
	if err = errors.Join(err, story.Print(c.OutOrStdout(), c.verbose)); err == nil && story.Scene == demo.Tour.Name {
		fmt.Fprint(c.OutOrStdout(), demoNextSteps)
	}
	return err
}
