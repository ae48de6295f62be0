package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os/signal"
	"slices"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"llmtop/internal/probe/bandwidth"
	"llmtop/internal/sample"
	"llmtop/internal/session"
	"llmtop/internal/text"
)

const maxIters = 10000

func (a *app) setBandwidth(text string) (err error) {
	a.bandwidthGBs, err = strconv.ParseFloat(text, 64)
	if err != nil || !bandwidth.Plausible(a.bandwidthGBs) {
		return errors.New("give it in GB/s, such as 960")
	}
	return nil
}

func bandwidthChildCommand() *cobra.Command {
	return &cobra.Command{
		Use: bandwidth.ChildCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			signal.Reset() // a driver call cannot be cancelled, so a signal must end the process
			return bandwidth.Child(args[0], cmd.OutOrStdout())
		},
	}
}

func (a *app) bandwidthCommand() *cobra.Command {
	var asJSON bool
	var device string
	request := bandwidth.Request{Timeout: bandwidth.DefaultTimeout}
	cmd := &cobra.Command{
		Use:   "bandwidth",
		Short: "Measure memory bandwidth, which sets a model's ceiling",
		Long: `Measures how fast each GPU reads its memory, or the CPU its RAM if there is
no GPU, and saves the figure for the ceiling. It takes some seconds, and at
most half of the memory that is free.`,
		SuggestFor: []string{"measure", "ceiling"},
		Example:    "  llmtop bandwidth\n  llmtop bandwidth --device cpu --json",
		Args:       atMostArgs(0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := completeRequest(&request, device); err != nil {
				return badUsage(err)
			}
			if err := checkBusyServers(cmd, &request); err != nil {
				return err
			}
			return runMeasurement(cmd, request, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&asJSON, "json", false, "print each result as a line of JSON")
	flags.StringVar(&device, "device", "", "the `DEVICE` to measure: cpu, or a GPU's index as llmtop shows it")
	flags.StringVar((*string)(&request.API), "api", "", "the `API` to reach a GPU through: cuda or vulkan (default cuda for NVIDIA's, vulkan for others)")
	flags.Int64SliceVar(&request.SizesMiB, "sizes-mib", nil, "`SIZES` to read and copy (default 8,32,128,512,1024; for RAM, one well past its caches)")
	flags.Int64SliceVar(&request.GraphMiB, "graph-mib", nil, "`SIZES` that each launch of a graph reads (default 1,4,16)")
	flags.Lookup("sizes-mib").DefValue, flags.Lookup("graph-mib").DefValue = "", "" // or help adds "(default [])"
	flags.IntVar(&request.Iters, "iters", bandwidth.DefaultIters, "`N` timed runs for each figure")
	flags.Var(durationFlag{&request.Timeout, text.ParseDuration}, "timeout", "how long a driver may be silent")
	return cmd
}

func completeRequest(r *bandwidth.Request, device string) error {
	r.Any = device == ""
	if !r.Any && device != sample.CPUDevice {
		index, err := strconv.ParseUint(device, 10, 16)
		if err != nil {
			return fmt.Errorf("--device %q is neither cpu nor a GPU's index, such as 0", device)
		}
		r.GPUs = []int{int(index)}
	}
	outOfRange := func(size int64) bool { return size < 1 || size > bandwidth.MaxMiB }
	switch {
	case !slices.Contains([]bandwidth.API{"", bandwidth.CUDA, bandwidth.Vulkan}, r.API):
		return fmt.Errorf("--api %q is neither cuda nor vulkan", r.API)
	case slices.ContainsFunc(r.SizesMiB, outOfRange):
		return fmt.Errorf("--sizes-mib must be from 1 to %d", bandwidth.MaxMiB)
	case slices.ContainsFunc(r.GraphMiB, outOfRange):
		return fmt.Errorf("--graph-mib must be from 1 to %d", bandwidth.MaxMiB)
	case r.Iters < 1 || r.Iters > maxIters:
		return fmt.Errorf("--iters must be from 1 to %d", maxIters)
	case r.Timeout < time.Second:
		return errors.New("--timeout must be 1s or more")
	}
	return nil
}

func runMeasurement(cmd *cobra.Command, request bandwidth.Request, asJSON bool) error {
	out := cmd.OutOrStdout()
	var printErr error
	result, err := bandwidth.Measure(cmd.Context(), request, func(p bandwidth.Progress) {
		var err error
		switch {
		case p.Note != "":
			fmt.Fprintln(cmd.ErrOrStderr(), "llmtop:", p.Note)
		case asJSON:
			err = json.NewEncoder(out).Encode(p.Line())
		default:
			_, err = fmt.Fprintln(out, p.Line())
		}
		printErr = cmp.Or(printErr, err)
	})
	if !asJSON && result.Summary != "" {
		fmt.Fprintln(out, result.Summary+".")
	}
	return cmp.Or(err, printErr)
}

// checkBusyServers tells the request what this machine's servers are doing, and warns of busy ones.
func checkBusyServers(cmd *cobra.Command, request *bandwidth.Request) error {
	busy, modelLoaded, err := session.BusyServers(cmd.Context(), buildVersion())
	for _, name := range busy {
		fmt.Fprintf(cmd.ErrOrStderr(), "llmtop: warning: %s is busy: it will be slowed, and the figure may come out low\n", name)
	}
	request.ModelLoaded = modelLoaded
	request.Disturbed = len(busy) > 0
	return err
}
