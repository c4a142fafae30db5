// Package sandbox puts a real Kubernetes control plane, a simulated AWS and simulated kubelets together
// on loopback, so that the provider and the controller run as they would against EKS.
package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"joiner.dev/joiner/internal/ec2/catalog"
	"joiner.dev/joiner/internal/instancetype"
	"joiner.dev/joiner/sandbox/awssim"
	"joiner.dev/joiner/sandbox/boot"
	"joiner.dev/joiner/sandbox/process"
	"joiner.dev/joiner/sandbox/programs"
)

const (
	// DefaultCluster is the cluster's name.
	DefaultCluster = "sandbox"
	// DefaultBootTime is how long an instance takes to join.
	DefaultBootTime = 5 * time.Second
	// DirVariable gives commands the sandbox's folder.
	DirVariable = "JOINER_SANDBOX"
)

// Options describe a sandbox. Only BinDir is required.
type Options struct {
	// BinDir is the absolute path of the folder that holds joiner and terraform-provider-joiner.
	BinDir string
	// Kubernetes and Terraform choose programs; see programs.Installer.
	Kubernetes, Terraform string
	// Providers are HashiCorp's providers that `terraform init` should find offline, such as "aws".
	Providers []string
	// Programs are controllers that run beside Joiner's; see podrunner.Options.
	Programs map[string]string
	// Progress is told of installations.
	Progress io.Writer

	// AWS describes the account. Its hooks are the sandbox's to set.
	AWS awssim.Config
	// Cluster is the EKS record of the cluster. Its version defaults to that of the API server,
	// and kube-scheduler follows its Scoring.
	Cluster awssim.Cluster
	// ClusterAbsent leaves the cluster out of EKS, until something creates one of that name.
	ClusterAbsent bool
	// ExtraClusters name further clusters, each with its own control plane.
	ExtraClusters []string
	BootTime      time.Duration
	// Audit keeps an audit log of each API server.
	Audit bool
}

// Sandbox is a running sandbox. Its embedded Cluster is the first of Clusters.
type Sandbox struct {
	*Cluster
	*Toolbox
	Clusters []*Cluster
	AWS      *awssim.Sim
	AWSURL   string
	// Dir is private to the user, and is removed when the sandbox stops or its program dies.
	Dir string

	options  Options
	catalog  *instancetype.Catalog
	group    *process.Group
	server   *http.Server
	stopOnce sync.Once
}

// Start installs what is missing, and returns when the cluster can run pods.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	options.Cluster.Name = cmp.Or(options.Cluster.Name, DefaultCluster)
	options.BootTime = cmp.Or(options.BootTime, DefaultBootTime)
	if err := awssim.CheckScoring(options.Cluster.Scoring); err != nil {
		return nil, err
	}
	s := &Sandbox{options: options, catalog: instancetype.Builtin()}
	if err := s.start(ctx); err != nil {
		s.Stop()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) start(ctx context.Context) error {
	installer, err := programs.NewInstaller(s.options.Progress)
	if err != nil {
		return err
	}
	kubernetes, err := installer.Kubernetes(ctx, s.options.Kubernetes)
	if err != nil {
		return err
	}
	if s.Dir, s.group, err = process.NewScratchGroup(); err != nil {
		return err
	}
	if s.Toolbox, err = NewToolbox(ctx, s.Dir, s.options); err != nil {
		return err
	}
	if err := s.nameClusters(); err != nil {
		return err
	}
	if err := s.startAWS(); err != nil {
		return err
	}
	starts, startCtx := errgroup.WithContext(ctx)
	for _, cluster := range s.Clusters {
		starts.Go(func() error { return cluster.start(startCtx, kubernetes) })
	}
	if err := starts.Wait(); err != nil {
		return err
	}
	for _, cluster := range s.Clusters {
		record := s.options.Cluster
		record.Name, record.Version = cluster.Name, cmp.Or(record.Version, kubernetes.Minor())
		if cluster == s.Cluster && s.options.ClusterAbsent {
			s.AWS.AddNetwork(cluster.Name)
		} else if err := s.AWS.AddCluster(record); err != nil {
			return err
		}
	}
	admin := s.AWS.Admin()
	maps.Copy(s.variables, map[string]string{
		DirVariable:             s.Dir,
		"KUBECONFIG":            s.Kubeconfig,
		"KUBECACHEDIR":          filepath.Join(s.Dir, "kubectl-cache"),
		"AWS_ENDPOINT_URL":      s.AWSURL,
		"AWS_ENDPOINT_URL_STS":  s.AWSURL, // The SDK's credential chain reads only this one.
		"AWS_REGION":            s.AWS.Region(),
		"AWS_DEFAULT_REGION":    s.AWS.Region(),
		"AWS_ACCESS_KEY_ID":     admin.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY": admin.SecretAccessKey,
	})
	return s.add("kubectl", kubernetes.Program("kubectl"))
}

func (s *Sandbox) nameClusters() error {
	for _, name := range append([]string{s.options.Cluster.Name}, s.options.ExtraClusters...) {
		if !clusterName.MatchString(name) {
			return fmt.Errorf("%q is not a cluster name: use up to 100 letters, digits, hyphens and underscores", name)
		}
		if s.Named(name) != nil {
			return fmt.Errorf("two clusters are called %q", name)
		}
		s.Clusters = append(s.Clusters, &Cluster{Name: name, sandbox: s})
	}
	s.Cluster = s.Clusters[0]
	return nil
}

// Named returns one of the clusters, or nil.
func (s *Sandbox) Named(name string) *Cluster {
	if at := slices.IndexFunc(s.Clusters, func(c *Cluster) bool { return c.Name == name }); at >= 0 {
		return s.Clusters[at]
	}
	return nil
}

func (s *Sandbox) startAWS() (err error) {
	config := s.options.AWS
	if config.CatalogFile != "" {
		if s.catalog, err = catalog.ReadFile(config.CatalogFile); err != nil {
			return err
		}
	}
	config.OnInstanceStart = func(instance awssim.Instance) {
		// An instance that names no cluster of ours is left to the first, which records why it cannot join.
		settings, _ := boot.Parse(instance.Image.Family, instance.UserData)
		cmp.Or(s.Named(settings.Cluster.Name), s.Cluster).Nodes.InstanceStarted(instance)
	}
	config.OnInstanceStop = func(instance awssim.Instance) {
		for _, cluster := range s.Clusters {
			cluster.Nodes.InstanceStopped(instance)
		}
	}
	config.OnClusterChange = func(record awssim.Cluster) {
		if cluster := s.Named(record.Name); cluster != nil {
			cluster.follow(record)
		}
	}
	config.ControlPlane = func(name string) (string, []byte) {
		if cluster := s.Named(name); cluster != nil {
			return cluster.Endpoint, cluster.CAPEM
		}
		return "https://" + process.Loopback + ":1", s.CAPEM
	}
	config.VerifyToken = s.verifyServiceAccount
	if s.AWS, err = awssim.New(config); err != nil {
		return err
	}
	listener, err := net.Listen("tcp4", process.Loopback+":0")
	if err != nil {
		return err
	}
	s.AWSURL = "http://" + listener.Addr().String()
	s.server = &http.Server{Handler: http.HandlerFunc(s.route), ErrorLog: log.New(cmp.Or(s.options.Progress, io.Discard), "simulated AWS: ", 0)}
	go s.server.Serve(listener) //nolint:errcheck // It ends only when Stop closes it.
	return nil
}

// Err names a program of a control plane that has ended, if one has.
func (s *Sandbox) Err() error {
	var errs []error
	for _, cluster := range s.Clusters {
		errs = append(errs, cluster.Err())
	}
	return errors.Join(errs...)
}

// Stop ends every process and removes Dir.
func (s *Sandbox) Stop() {
	s.stopOnce.Do(func() {
		for _, cluster := range s.Clusters {
			cluster.stop()
		}
		if s.server != nil {
			_ = s.server.Close()
		}
		if s.AWS != nil {
			s.AWS.Close()
		}
		if s.group != nil {
			s.group.Close()
		}
	})
}
