<script lang="ts">
  import type { Finding } from "../../generated/api";
  import { FIXES, IMPACTS, LEFT_ON_CPU } from "../../lib/words";
  import Badge from "../../parts/Badge.svelte";
  import Prose from "../../parts/Prose.svelte";
  import LineItem from "./LineItem.svelte";

  let { folder, finding }: { folder: string; finding: Finding } = $props();
  const status = $derived(
    finding.impact === "guarded" && finding.fix ? LEFT_ON_CPU : IMPACTS[finding.impact],
  );
</script>

<LineItem {folder} at={finding}>
  <span class="impact"><Badge {status} /></span>
  <span class="grow clip">{finding.title} <code class="muted">{finding.source}</code></span>
  {#if finding.reached}<Badge status={{ label: "Seen in a run", tone: "info" }} />{/if}
  {#snippet above()}<p><Prose text={finding.reason} /></p>{/snippet}
  {#snippet below()}
    <p>
      <Prose text={finding.remedy} />
      {#if finding.fix}<span class="muted">{FIXES[finding.fix]}</span>{/if}
    </p>
  {/snippet}
</LineItem>

<style>
  .grow code {
    margin-left: var(--space-s);
  }

  .impact {
    flex: 0 0 132px;
  }
</style>
