/** Internal. Calling the application: arguments, transactions, sends and replies. No threads and no channels. */
@NullMarked
package io.reliableamqp.handler;

import org.jspecify.annotations.NullMarked;
