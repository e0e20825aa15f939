// Package announce lists the servers that announce themselves in AWS Cloud Map
// or in DNS, and keeps the latest findings for the operator to pick from.
package announce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/servicediscovery"
	"github.com/aws/aws-sdk-go-v2/service/servicediscovery/types"

	"mcpgate/internal/config"
	"mcpgate/internal/fleet/registry"
)

const (
	// maxInstances is the most that DiscoverInstances returns. It has no pages.
	maxInstances  = 1000
	sourceTimeout = 10 * time.Second
)

// A Finder asks sources what they list. It never connects to a listed server.
type Finder struct {
	// CloudMap returns a client. It is called only for a source that needs one.
	CloudMap func(ctx context.Context) (*servicediscovery.Client, error)
	// Resolver answers for SRV records. Nil is the system's.
	Resolver *net.Resolver
}

// List returns what one source announces.
func (f *Finder) List(ctx context.Context, source config.Source) (registry.Listing, error) {
	ctx, cancel := context.WithTimeout(ctx, sourceTimeout)
	defer cancel()
	listing := registry.Listing{Prefix: string(source.Type) + ":" + source.ID + "/", Network: source.Network, Complete: true}
	var err error
	switch source.Type {
	case config.SourceCloudMap:
		err = f.cloudMap(ctx, source, &listing)
	case config.SourceDNS:
		err = f.srv(ctx, source, &listing)
	default:
		err = fmt.Errorf("unknown type %q", source.Type)
	}
	if err != nil {
		return registry.Listing{}, fmt.Errorf("source %s: %w", source.ID, err)
	}
	slices.SortFunc(listing.Entries, func(a, b registry.Entry) int { return strings.Compare(a.Name, b.Name) })
	return listing, nil
}

func (f *Finder) srv(ctx context.Context, source config.Source, listing *registry.Listing) error {
	// The final dot keeps the machine's search domains out of it.
	_, records, err := f.Resolver.LookupSRV(ctx, "", "", strings.TrimSuffix(source.Name, ".")+".")
	if failure, ok := errors.AsType[*net.DNSError](err); ok && failure.IsNotFound {
		return nil
	}
	if err != nil {
		return err
	}
	for _, record := range records {
		host := strings.ToLower(strings.TrimSuffix(record.Target, "."))
		if host == "" { // A target of "." says that there is no such service (RFC 2782).
			continue
		}
		port := strconv.Itoa(int(record.Port))
		label, _, _ := strings.Cut(host, ".")
		remote := registry.Remote{URL: address(source, host, port, "")}
		listing.Entries = append(listing.Entries, registry.Entry{Name: host + ":" + port, Label: label, Remotes: []registry.Remote{remote}})
	}
	return nil
}

func (f *Finder) cloudMap(ctx context.Context, source config.Source, listing *registry.Listing) error {
	if f.CloudMap == nil {
		return errors.New("this gateway has no access to AWS Cloud Map")
	}
	client, err := f.CloudMap(ctx)
	if err != nil {
		return err
	}
	// Unhealthy instances count: one that is down for a minute has not been removed.
	reply, err := client.DiscoverInstances(ctx, &servicediscovery.DiscoverInstancesInput{
		NamespaceName: &source.Namespace, ServiceName: &source.Service,
		HealthStatus: types.HealthStatusFilterAll, MaxResults: new(int32(maxInstances)),
	})
	if err != nil {
		return err
	}
	listing.Complete = len(reply.Instances) < maxInstances
	byName := map[string]registry.Entry{}
	// Cloud Map shuffles its answer, and a proposal should not change with that.
	slices.SortFunc(reply.Instances, func(a, b types.HttpInstanceSummary) int { return strings.Compare(instanceID(a), instanceID(b)) })
	for _, instance := range reply.Instances {
		name := registry.ShortLine(cmp.Or(instance.Attributes["MCP_NAME"], instanceID(instance)))
		entry := byName[name]
		entry.Name, entry.Description = name, cmp.Or(entry.Description, registry.ShortLine(instance.Attributes["MCP_DESCRIPTION"]))
		if address := instanceURL(source, instance.Attributes); address != "" {
			entry.Remotes = append(entry.Remotes, registry.Remote{URL: address})
		}
		byName[name] = entry
	}
	listing.Entries = slices.Collect(maps.Values(byName))
	return nil
}

func instanceID(instance types.HttpInstanceSummary) string {
	if instance.InstanceId == nil {
		return ""
	}
	return *instance.InstanceId
}

// instanceURL returns "" for an instance that has no address, or one with a credential in it.
func instanceURL(source config.Source, attributes map[string]string) string {
	if raw := attributes["MCP_URL"]; raw != "" {
		if u, err := url.Parse(raw); err != nil || config.CredentialInURL(u) {
			return "" // It would be stored.
		}
		return raw
	}
	host := cmp.Or(attributes["AWS_INSTANCE_CNAME"], attributes["AWS_INSTANCE_IPV4"], attributes["AWS_INSTANCE_IPV6"])
	if host == "" {
		return ""
	}
	return address(source, strings.TrimSuffix(host, "."), attributes["AWS_INSTANCE_PORT"], attributes["MCP_PATH"])
}

func address(source config.Source, host, port, path string) string {
	scheme := cmp.Or(source.Scheme, "https")
	if scheme == "https" && port == "443" || scheme == "http" && port == "80" {
		port = ""
	}
	path = "/" + strings.TrimPrefix(cmp.Or(path, source.Path, "/mcp"), "/")
	return scheme + "://" + strings.TrimSuffix(net.JoinHostPort(host, port), ":") + path
}
