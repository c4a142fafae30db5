package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"

	"joiner.dev/joiner/internal/api/awsv1"
	v1 "joiner.dev/joiner/internal/api/v1"
	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/engine/model"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/internal/manifest"
)

type instanceTypesCommand struct {
	file, class, catalog, output string
	memoryOverhead               float64
	reservedENIs                 int
}

func newInstanceTypesCommand() *cobra.Command {
	var c instanceTypesCommand
	command := &cobra.Command{
		Use:   "instance-types",
		Short: "List the nodes that a node class can launch",
		Long: `Lists the labels, capacity and allocatable resources of each instance type as a node class would boot it.
Without -f, the class is AL2023 with every default. It needs no cluster and no credentials.

The file of --catalog has this form, where info is the type's whole record from EC2's DescribeInstanceTypes:

  {"region": "us-east-1", "zones": [{"name": "us-east-1a", "id": "use1-az6"}],
   "instanceTypes": [{"name": "m5.large", "onDemandPrice": 0.096, "zones": ["us-east-1a"], "info": {...}}]}`,
		Example: "  joiner instance-types\n  kubectl get ec2nodeclass default -o yaml | joiner instance-types -f - -o json",
		Args:    cobra.NoArgs,
		RunE:    func(command *cobra.Command, _ []string) error { return c.run(command) },
	}
	flags := command.Flags()
	flags.StringVarP(&c.file, "filename", "f", "", "file or folder with an EC2NodeClass, or - for standard input")
	flags.StringVar(&c.class, "class", "", "name of the class to use, when -f holds several")
	flags.StringVar(&c.catalog, "catalog", "", "JSON file of instance types to use instead of the built-in table")
	flags.StringVarP(&c.output, "output", "o", "table", "table, or json for one object a line")
	flags.Float64Var(&c.memoryOverhead, "vm-memory-overhead-percent", instancetype.DefaultVMMemoryOverhead, "the controller's setting of that name: a fraction")
	flags.IntVar(&c.reservedENIs, "reserved-enis", 0, "the controller's setting of that name")
	return command
}

func (c *instanceTypesCommand) run(command *cobra.Command) error {
	switch {
	case c.output != "table" && c.output != "json":
		return fmt.Errorf("--output is %q; use table or json", c.output)
	case math.IsNaN(c.memoryOverhead) || c.memoryOverhead < 0 || c.memoryOverhead >= 1:
		return fmt.Errorf("--vm-memory-overhead-percent is %v; give a fraction from 0 to below 1, such as 0.075", c.memoryOverhead)
	case c.reservedENIs < 0:
		return fmt.Errorf("--reserved-enis is %d; give 0 or more", c.reservedENIs)
	case c.file == "" && (c.class != "" || command.Flags().Changed("filename")):
		return errors.New("give the file that holds the EC2NodeClass with -f")
	}
	class, err := c.readClass(command.InOrStdin())
	if err != nil {
		return err
	}
	source := instancetype.Builtin()
	if command.Flags().Changed("catalog") {
		if source, err = catalog.ReadFile(c.catalog); err != nil {
			return err
		}
	}
	types, err := instancetype.Offline(class, instancetype.OfflineOptions{Market: instancetype.Market{Catalog: source}, VMMemoryOverhead: &c.memoryOverhead, ReservedENIs: c.reservedENIs})
	if err != nil {
		return err
	}
	if len(types) == 0 {
		return errors.New("no instance type of the catalog suits the class; check its family, kubelet reservations, networkInterfaces, cpuOptions and connectionTracking")
	}
	if c.output == "json" {
		return writeInstanceTypeLines(command.OutOrStdout(), types)
	}
	if !source.Date.IsZero() {
		defer fmt.Fprintf(command.ErrOrStderr(), "Prices are on-demand list prices in %s on %s.\n", source.Region, source.Date.Format(time.DateOnly))
	}
	return writeInstanceTypeTable(command.OutOrStdout(), types)
}

// readClass returns nil without -f. Other kinds in the file, such as the class's pool, are passed over.
func (c *instanceTypesCommand) readClass(stdin io.Reader) (*awsv1.EC2NodeClass, error) {
	if c.file == "" {
		return nil, nil
	}
	documents, err := manifest.Read([]string{c.file}, stdin)
	if err != nil {
		return nil, err
	}
	var names []string
	var chosen []manifest.Document
	for _, document := range documents {
		if document.Kind == "EC2NodeClass" {
			if names = append(names, document.Name); c.class == "" || c.class == document.Name {
				chosen = append(chosen, document)
			}
		}
	}
	switch {
	case len(names) == 0:
		return nil, fmt.Errorf("%s holds no object of kind EC2NodeClass", c.file)
	case len(chosen) == 0:
		return nil, fmt.Errorf("%s holds no EC2NodeClass named %q, only %s", c.file, c.class, strings.Join(names, ", "))
	case len(chosen) > 1 && c.class == "":
		return nil, fmt.Errorf("%s holds several EC2NodeClasses (%s); pick one with --class", c.file, strings.Join(names, ", "))
	case len(chosen) > 1:
		return nil, fmt.Errorf("both %s and %s define the class; give -f only one of them", chosen[0].Source, chosen[1].Source)
	}
	class := &awsv1.EC2NodeClass{}
	return class, chosen[0].Decode(class)
}

func writeInstanceTypeLines(out io.Writer, types []*model.InstanceType) error {
	encoder := json.NewEncoder(out)
	for _, t := range types {
		err := encoder.Encode(struct {
			Name        string              `json:"name"`
			Labels      map[string]string   `json:"labels"`
			Capacity    corev1.ResourceList `json:"capacity"`
			Allocatable corev1.ResourceList `json:"allocatable"`
		}{t.Name, t.Labels, wholeDevices(t, t.Capacity), wholeDevices(t, t.Allocatable)})
		if err != nil {
			return err
		}
	}
	return nil
}

// wholeDevices leaves out a slice of a GPU, which counts as one only for the pods and pools that choose it.
func wholeDevices(t *model.InstanceType, list corev1.ResourceList) corev1.ResourceList {
	if t.HasGPUSlice() {
		list = list.DeepCopy()
		delete(list, v1.ResourceNVIDIAGPU)
	}
	return list
}

func writeInstanceTypeTable(out io.Writer, types []*model.InstanceType) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NAME\tARCH\tVCPUS\tMEMORY\tALLOCATABLE CPU\tALLOCATABLE MEMORY\tPODS\tACCELERATORS\t$/HOUR")
	for _, t := range types {
		labels, price, accelerators := t.Labels, "-", "-"
		for _, offering := range t.Offerings {
			if offering.CapacityType == v1.CapacityTypeOnDemand && offering.List > 0 {
				price = strconv.FormatFloat(offering.List, 'f', 4, 64)
			}
		}
		if name := labels[v1.LabelInstanceGPUName] + labels[v1.LabelInstanceAcceleratorName]; name != "" {
			accelerators = labels[v1.LabelInstanceGPUCount] + labels[v1.LabelInstanceAcceleratorCount] + " x " + name
			if t.HasGPUSlice() {
				accelerators = "part of " + name
			}
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%sMi\t%dm\t%dMi\t%d\t%s\t%s\n", t.Name, labels[corev1.LabelArchStable], labels[v1.LabelInstanceCPU], labels[v1.LabelInstanceMemory],
			t.Allocatable.Cpu().MilliValue(), t.Allocatable.Memory().Value()>>20, t.Allocatable.Pods().Value(), accelerators, price)
	}
	return table.Flush()
}
