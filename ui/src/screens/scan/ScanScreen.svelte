<script lang="ts">
  import type { EntryPoint, Finding, Scan, Unread } from "../../generated/api";
  import { count, place } from "../../lib/format";
  import { Query } from "../../lib/query.svelte";
  import { session } from "../../lib/session.svelte";
  import { call, chooseFile, chooseSavePath } from "../../lib/shell";
  import { tell, toasts } from "../../lib/toasts.svelte";
  import { keys, ROUTES, targetOf, TARGETS } from "../../lib/words";
  import { useWorkspace } from "../../lib/workspace.svelte";
  import Badge from "../../parts/Badge.svelte";
  import Icon from "../../parts/Icon.svelte";
  import Loaded from "../../parts/Loaded.svelte";
  import More from "../../parts/More.svelte";
  import Notice from "../../parts/Notice.svelte";
  import Outcome from "../../parts/Outcome.svelte";
  import Page from "../../parts/Page.svelte";
  import Prose from "../../parts/Prose.svelte";
  import Sentences from "../../parts/Sentences.svelte";
  import FindingItem from "./FindingItem.svelte";
  import LineItem from "./LineItem.svelte";
  import PatchDialog from "./PatchDialog.svelte";

  const workspace = useWorkspace();
  const folder = workspace.path;
  const target = $derived(workspace.choices.target ?? targetOf(workspace.device ?? "") ?? "mps");
  let entry = $state<string | null>(null);
  let search = $state("");
  let everything = $state(false);
  let patching = $state(false);

  let run = $state<string | null>(null);

  const request = $derived({ folder, target, entry, run });
  const query = new Query((signal) => (void session.visit, call("scan", request, { signal })));

  async function save() {
    const path = await chooseSavePath("Save the findings as .sarif or .json", `${folder}/portproof.sarif`);
    if (!path) return;
    await call("export_scan", { scan: request, path });
    toasts.show({ text: `Saved ${path.split("/").at(-1)}` });
  }

  async function chooseEntry() {
    entry = (await chooseFile("Choose a script or notebook")) ?? entry;
  }

  function outlook({ stays, forks, complete }: EntryPoint): string {
    const moves = forks.length ? "Can move with some settings" : "Can move";
    return `${stays ? "Stays on NVIDIA" : moves}${complete ? "" : ", as far as read"}`;
  }

  function listed({ findings, deciding }: Scan): Finding[] {
    const words = search.trim().toLowerCase();
    const first = new Set(deciding.map((index) => findings[index]));
    // Guarded code matters where it keeps the run on the CPU.
    const matters = (finding: Finding) =>
      finding.impact === "guarded" ? Boolean(finding.fix) || first.has(finding) : finding.impact !== "note";
    return findings
      .filter((finding) => everything || matters(finding))
      .filter(({ title, path, source }) => `${title} ${path} ${source}`.toLowerCase().includes(words))
      .sort((a, b) => Number(first.has(b)) - Number(first.has(a)));
  }
</script>

{#snippet unread(items: Unread[])}
  <More {items} page={5}>
    {#snippet children(page)}
      {#each page as one (one)}<p><code>{one.path}</code>: {one.reason}</p>{/each}
    {/snippet}
  </More>
{/snippet}

<Page
  title="Scan and route"
  lead="What ties this project to CUDA, and whether it can move. The scan only reads your code."
>
  {#snippet tools()}
    <label for="target" class="muted">Moving to</label>
    <select id="target" bind:value={() => target, (chosen) => workspace.remember({ target: chosen })}>
      {#each keys(TARGETS) as key (key)}<option value={key}>{TARGETS[key]}</option>{/each}
    </select>
  {/snippet}

  {#if entry}
    <Notice tone="info" title="Only {query.value?.entry ?? entry} and what it imports.">
      {const chain = $derived(query.value?.entry ? (query.value.entry_points[0]?.import_chain ?? []) : [])}
      {#if chain.length}<p>
          What decides its route is reached through <code>{chain.map(place).join(" → ")}</code>.
        </p>{/if}
      {#snippet action()}<button onclick={() => (entry = null)}>Scan the whole project</button>{/snippet}
    </Notice>
  {/if}
  <Loaded {query} waiting="Reading the code…">
    {#snippet children(scan)}
      {const findings = $derived(listed(scan))}
      <Outcome status={ROUTES[scan.route]}>
        <p><Prose text={scan.advice} /></p>
        <p class="muted small">Read {count(scan.lines, "line")} in {count(scan.files, "file")}.</p>
      </Outcome>
      {#if !scan.complete}
        <Notice tone="caution" title="The scan is incomplete. What could not be read may hide more.">
          {@render unread(scan.gaps)}
        </Notice>
      {/if}
      {#if scan.forks.length}
        <section class="card">
          <h2>Lines that decide whether a run needs CUDA</h2>
          <p class="muted">Past each lies code that requires CUDA. See which way your settings take.</p>
          <ul>
            {#each scan.forks as fork (place(fork))}
              <LineItem {folder} at={fork}><code class="grow clip">{fork.source}</code></LineItem>
            {/each}
          </ul>
        </section>
      {/if}
      <section class="card">
        <div class="row">
          <h2 class="grow">Findings</h2>
          <label class="row">
            <input type="checkbox" bind:checked={everything} />Also those that need no action
          </label>
          <input type="search" aria-label="Search findings" placeholder="Search" bind:value={search} />
        </div>
        {#if findings.length}
          <More items={findings}>
            {#snippet children(page)}
              <ul>
                {#each page as finding, index (`${index} ${place(finding)}`)}<FindingItem
                    {folder}
                    {finding}
                  />{/each}
              </ul>
            {/snippet}
          </More>
        {:else}
          <p class="muted">{search.trim() ? "No finding matches." : "Nothing here asks for a change."}</p>
        {/if}
        <div class="row small">
          {#if workspace.finishedRuns.length}
            <select aria-label="Mark the lines seen in" bind:value={run}>
              <option value={null}>Mark the lines seen in the latest run</option>
              {#each workspace.finishedRuns as { id } (id)}<option value={id}>
                  Seen in {workspace.runName(id)}
                </option>{/each}
            </select>
          {/if}
          <span class="grow"></span>
          <button class="quiet" onclick={() => tell(chooseEntry)}>
            <Icon name="scan" size={14} />Scan one script…
          </button>
          <button class="quiet" onclick={() => tell(save)}>
            <Icon name="export" size={14} />Save as SARIF or JSON…
          </button>
        </div>
      </section>
      {#if scan.entry_points.length > 1}
        <section class="card">
          <h2>Script by script</h2>
          <More items={scan.entry_points} page={10}>
            {#snippet children(page)}
              <table>
                <tbody>
                  {#each page as script (script.path)}
                    <tr>
                      <th scope="row" class="mono anywhere">{script.path}</th>
                      <td><Badge status={ROUTES[script.route]} /></td>
                      <td class="muted">{outlook(script)}</td>
                      <td class="number">
                        <button class="quiet" onclick={() => (entry = script.path)}>Scan only this</button>
                      </td>
                    </tr>
                  {/each}
                </tbody>
              </table>
            {/snippet}
          </More>
        </section>
      {/if}
      <Sentences
        title="Plain PyTorch versions that the project already holds"
        sentences={scan.twins.map(
          (twin) => `${twin.name} (${place(twin.place)}) could replace ${twin.replaces}.`,
        )}
      />
      {#if scan.skipped.length}
        <details>
          <summary>Left out on purpose ({scan.skipped.length})</summary>
          {@render unread(scan.skipped)}
        </details>
      {/if}
    {/snippet}
  </Loaded>

  {#snippet footer()}
    <p class="grow muted">The test redirects CUDA calls by itself, so you need not patch those first.</p>
    <button onclick={() => (patching = true)}>Preview the patch…</button>
    <button class="primary" onclick={() => workspace.go("task")}>Set up the test<Icon name="next" /></button>
  {/snippet}
</Page>

{#if patching}<PatchDialog {folder} {target} {entry} close={() => (patching = false)} />{/if}
