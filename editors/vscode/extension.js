// Starts `pkdb dap` in the Python that the program is to run in. Everything else is the adapter's work.
const vscode = require("vscode");

async function selectedPython(folder) {
  const api = await vscode.extensions.getExtension("ms-python.python")?.activate();
  const environments = api?.environments;
  const selected = await environments?.resolveEnvironment(environments.getActiveEnvironmentPath(folder?.uri));
  return selected?.executable.uri?.fsPath ?? "python3";
}

const adapterFactory = {
  async createDebugAdapterDescriptor(session) {
    const python = session.configuration.python ?? (await selectedPython(session.workspaceFolder));
    return new vscode.DebugAdapterExecutable(python, ["-m", "pkdb", "dap"]);
  },
};

const configurationProvider = {
  // With no launch.json the configuration is empty, and the open file is debugged.
  resolveDebugConfiguration(folder, configuration) {
    const chosen = configuration.request
      ? configuration
      : { ...configuration, type: "pkdb", request: "launch", name: "pkdb: this file", program: "${file}" };
    return { cwd: folder?.uri.fsPath, ...chosen };
  },
};

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugAdapterDescriptorFactory("pkdb", adapterFactory),
    vscode.debug.registerDebugConfigurationProvider("pkdb", configurationProvider),
  );
};
