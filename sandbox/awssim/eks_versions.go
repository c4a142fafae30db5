package awssim

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
)

const (
	day                        = 24 * time.Hour
	oldestMinor, newestMinor   = 28, 37
	standardPeriod             = 425 * day
	supportStandard            = string(types.SupportTypeStandard)
	defaultStandardDaysLeft    = 300
	daysBetweenMinors          = 120
	defaultExtendedSupportDays = 365
)

// Support is a row of EKS's calendar. Days count from the time at which it is set, and are negative for the past.
type Support struct {
	Version            string
	StandardEndsInDays int
	ExtendedEndsInDays int
}

type supportDates struct{ standardEnd, extendedEnd time.Time }

var versionPattern = regexp.MustCompile(`^1\.[1-9]\d$`)

func checkVersion(version string) error {
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("%q is not a Kubernetes minor version, such as %s", version, defaultKubernetesVersion)
	}
	return nil
}

// minorOf takes a version that has passed checkVersion.
func minorOf(version string) int {
	minor, _ := strconv.Atoi(strings.TrimPrefix(version, "1."))
	return minor
}

func versionOf(minor int) string { return "1." + strconv.Itoa(minor) }

func (s *Sim) datesOf(row Support) supportDates {
	now := s.now().Truncate(time.Second)
	return supportDates{now.Add(time.Duration(row.StandardEndsInDays) * day), now.Add(time.Duration(row.ExtendedEndsInDays) * day)}
}

func (s *Sim) defaultCalendar() map[string]supportDates {
	calendar := map[string]supportDates{}
	for minor := oldestMinor; minor <= newestMinor; minor++ {
		days := defaultStandardDaysLeft + daysBetweenMinors*(minor-minorOf(defaultKubernetesVersion))
		calendar[versionOf(minor)] = s.datesOf(Support{StandardEndsInDays: days, ExtendedEndsInDays: days + defaultExtendedSupportDays})
	}
	return calendar
}

// SetCalendar adds or replaces rows of the support calendar. No cluster is upgraded until ForceUpgrade.
func (s *Sim) SetCalendar(rows []Support) error {
	defer s.lock()()
	for _, row := range rows {
		if err := checkVersion(row.Version); err != nil {
			return err
		}
		if row.ExtendedEndsInDays < row.StandardEndsInDays {
			return fmt.Errorf("extended support of %s cannot end before its standard support", row.Version)
		}
	}
	for _, row := range rows {
		s.calendar[row.Version] = s.datesOf(row)
	}
	return nil
}

func (s *Sim) supportOf(version string) types.VersionStatus {
	switch dates := s.calendar[version]; {
	case s.now().Before(dates.standardEnd):
		return types.VersionStatusStandardSupport
	case s.now().Before(dates.extendedEnd):
		return types.VersionStatusExtendedSupport
	}
	return types.VersionStatusUnsupported
}

// checkOffered tells whether a cluster with this upgrade policy may be put on a version.
func (r *request) checkOffered(version, supportType string) error {
	switch status := r.supportOf(version); {
	case status == types.VersionStatusUnsupported:
		return r.invalid("unsupported Kubernetes version %s", version)
	case status == types.VersionStatusExtendedSupport && supportType == supportStandard:
		return r.invalid("Kubernetes version %s is in extended support, which needs the upgrade policy EXTENDED.", version)
	}
	return nil
}

func (r *request) describeClusterVersions(in *eks.DescribeClusterVersionsInput) (any, error) {
	if err := r.authorize(anyResource); err != nil {
		return nil, err
	}
	oldStatus := in.Status //nolint:staticcheck // EKS still takes the deprecated parameter.
	wanted := cmp.Or(in.VersionStatus, types.VersionStatus(strings.ToUpper(strings.ReplaceAll(string(oldStatus), "-", "_"))))
	selectors := count(aws.ToBool(in.DefaultOnly), aws.ToBool(in.IncludeAll), len(in.ClusterVersions) > 0, wanted != "")
	if selectors > 1 {
		return nil, r.invalid("Only one of the defaultOnly, clusterVersions, includeAll or status request parameters is accepted at a time.")
	}
	versions := slices.DeleteFunc(sortedKeys(r.calendar), func(version string) bool {
		status := r.supportOf(version)
		return !listed(in.ClusterVersions, version) || cmp.Or(wanted, status) != status ||
			aws.ToBool(in.DefaultOnly) && version != defaultKubernetesVersion || selectors == 0 && status == types.VersionStatusUnsupported
	})
	versions, next, err := page(r, versions, itself, in.NextToken, in.MaxResults, eksPages)
	return &eks.DescribeClusterVersionsOutput{NextToken: next, ClusterVersions: each(versions, func(version string) types.ClusterVersionInformation {
		dates := r.calendar[version]
		return types.ClusterVersionInformation{
			ClusterVersion: &version, ClusterType: new("eks"), DefaultVersion: version == defaultKubernetesVersion,
			KubernetesPatchVersion: new(version + ".0"), DefaultPlatformVersion: new("eks.1"), VersionStatus: r.supportOf(version),
			ReleaseDate: new(dates.standardEnd.Add(-standardPeriod)), EndOfStandardSupportDate: &dates.standardEnd, EndOfExtendedSupportDate: &dates.extendedEnd,
		}
	})}, err
}
