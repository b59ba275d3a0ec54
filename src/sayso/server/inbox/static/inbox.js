// Every page and form works without these scripts. They add speed, and guard against slips.

import "./times.js";
import "./taps.js";
import "./keys.js";
import "./drafts.js";
import "./places.js";
import "./live.js";
import "./editor.js";
