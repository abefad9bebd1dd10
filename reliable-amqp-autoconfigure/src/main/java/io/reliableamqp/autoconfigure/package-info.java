/** Internal. The wiring: settings, discovery of listeners and templates, and the checks at start-up. */
@NullMarked
package io.reliableamqp.autoconfigure;

import org.jspecify.annotations.NullMarked;
